// A qemu plugin that counts how often each translated block of AArch64 code runs.
//
// The guest calls getppid() to start counting and again to stop. Each stop appends one section to
// the file in CSI_BLOCKS: a line "RUNS HEXBYTES" for each block that ran, then an empty line.
// Written for qemu 7's plugin interface, for which Debian ships no header.
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kGetppid = 173, kInstructionBytes = 4 };

typedef struct Block {
  struct Block* older;
  uint64_t runs;
  size_t size;
  unsigned char code[];
} Block;

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*callback)(uint64_t, void*));
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, void (*callback)(unsigned, void*), int flags,
                                          void* data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin,
                                          void (*callback)(uint64_t, unsigned, int64_t));
size_t qemu_plugin_tb_n_insns(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
const void* qemu_plugin_insn_data(const void* instruction);

int qemu_plugin_version = 1;
static Block* newest;
static bool counting;

static void on_run(unsigned cpu, void* block) {
  if (counting) ++((Block*)block)->runs;
}

static void on_translation(uint64_t plugin, void* translated) {
  const size_t count = qemu_plugin_tb_n_insns(translated);
  Block* block = malloc(sizeof(Block) + count * kInstructionBytes);
  *block = (Block){.older = newest, .size = count * kInstructionBytes};
  for (size_t i = 0; i < count; ++i) {
    const void* bytes = qemu_plugin_insn_data(qemu_plugin_tb_get_insn(translated, i));
    memcpy(block->code + i * kInstructionBytes, bytes, kInstructionBytes);
  }
  newest = block;
  qemu_plugin_register_vcpu_tb_exec_cb(translated, on_run, 0, block);
}

static void write_section(void) {
  FILE* file = fopen(getenv("CSI_BLOCKS"), "a");
  for (Block* block = newest; block; block = block->older) {
    if (!block->runs) continue;
    fprintf(file, "%" PRIu64 " ", block->runs);
    for (size_t i = 0; i < block->size; ++i) fprintf(file, "%02x", block->code[i]);
    fputc('\n', file);
    block->runs = 0;
  }
  fputc('\n', file);
  fclose(file);
}

static void on_system_call(uint64_t plugin, unsigned cpu, int64_t number) {
  if (number != kGetppid) return;
  if (counting) write_section();
  counting = !counting;
}

int qemu_plugin_install(uint64_t plugin) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(plugin, on_system_call);
  return 0;
}

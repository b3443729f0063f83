#include "engine/team.h"

#include <unistd.h>

#include <chrono>

namespace csi {
namespace {

// Waking a thread takes longer than most stages do, so workers stay awake across a call's serial
// parts and the gap to the next call.
constexpr std::chrono::microseconds kSpinTime{300};

template <class Done>
bool spin_until(const Done& done) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (!done()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

}  // namespace

Team::Team(int size) : size_(size), process_(getpid()), slots_(size), workers_(new Workers) {
  for (int part = 1; part < size; ++part) workers_->threads.emplace_back(&Team::serve, this, part);
}

Team::~Team() {
  if (getpid() != process_) {
    workers_.release();  // a forked child has none of the threads, so it cannot join them
    return;
  }
  for (Slot& slot : slots_) slot.state = kClosed;
  wake_sleepers();
  for (std::thread& thread : workers_->threads) thread.join();
}

void Team::run(Function function, const void* context) {
  function_ = function;
  context_ = context;
  for (int part = 1; part < size_; ++part) slots_[part].state = kOffered;
  wake_sleepers();
  function(context, 0);
  for (int part = 1; part < size_; ++part) take(part);
  for (Slot& slot : slots_) {
    while (!spin_until([&] { return slot.state == kIdle; })) std::this_thread::yield();
  }
}

void Team::take(int part) {
  State offered = kOffered;
  if (!slots_[part].state.compare_exchange_strong(offered, kTaken)) return;
  function_(context_, part);
  slots_[part].state = kIdle;
}

void Team::serve(int part) {
  const auto called = [&] {
    const State state = slots_[part].state;
    return state == kOffered || state == kClosed;
  };
  while (slots_[part].state != kClosed) {
    if (!spin_until(called)) {
      std::unique_lock lock(workers_->mutex);
      ++sleepers_;
      if (!called()) workers_->wake.wait(lock);
      --sleepers_;
    }
    take(part);
  }
}

void Team::wake_sleepers() {
  if (sleepers_ == 0 || getpid() != process_) return;
  {
    std::lock_guard lock(workers_->mutex);
  }  // a worker that counted itself is waiting by now
  workers_->wake.notify_all();
}

}  // namespace csi

// The threads that share one call's work.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace csi {

// The caller is one of the team and takes over any part that its worker has not started, so a
// worker that is asleep, descheduled or lost in a fork costs nothing.
class Team {
 public:
  explicit Team(int size);
  ~Team();

  int size() const { return size_; }

  // Calls work(part) once for each part below size(). One caller at a time; work must not throw.
  template <class Work>
  void each_part(const Work& work) {
    if (size_ == 1) return work(0);
    run([](const void* context, int part) { (*static_cast<const Work*>(context))(part); }, &work);
  }

  // Calls work(part, first, stop) on even shares of the numbers below `count`.
  template <class Work>
  void share(int count, const Work& work) {
    each_part([&](int part) {
      const int first = (int64_t{count} * part + size_ - 1) / size_;
      const int stop = (int64_t{count} * (part + 1) + size_ - 1) / size_;
      if (first < stop) work(part, first, stop);
    });
  }

 private:
  using Function = void (*)(const void*, int);
  enum State { kIdle, kOffered, kTaken, kClosed };
  struct alignas(64) Slot {
    std::atomic<State> state{kIdle};
  };
  struct Workers {
    std::mutex mutex;
    std::condition_variable wake;
    std::vector<std::thread> threads;
  };

  void run(Function function, const void* context);
  void take(int part);
  void serve(int part);
  void wake_sleepers();

  const int size_;
  const pid_t process_;
  Function function_ = nullptr;
  const void* context_ = nullptr;
  std::vector<Slot> slots_;
  std::atomic<int> sleepers_{0};
  std::unique_ptr<Workers> workers_;
};

}  // namespace csi

#include "executor/runtime/team.h"

#include <array>
#include <atomic>
#include <tuple>
#include <utility>
#include <vector>

#include "executor/runtime/thread_pool.h"
#include "framework/platform/fork.h"
#include "framework/platform/usable_cpus.h"

namespace oarlock {

class Team::Members {
 public:
  explicit Members(int threads) : members_(threads) {
    for (int number = 0; number < threads; ++number) {
      members_[number].team = this;
      members_[number].number = number;
      if (number > 0) seats_.push_back(&members_[number]);
    }
    members_[0].mailbox = &callers_mailbox_;
  }

  Members(const Members&) = delete;
  Members& operator=(const Members&) = delete;

  ~Members() {
    Rest();
    pool_.Vacate(seats_);
  }

  bool inherited() const { return generation_ != ForkGeneration(); }
  bool is_in_job() const { return members_[0].depth > 0; }

  void Start() {
    const bool was_running = std::exchange(is_running_, true);
    if (was_running && version_ == pool_.version() && size_ == std::ssize(members_)) return;
    if (!was_running) pool_.Join(seats_);
    version_ = pool_.version();
    const int size = 1 + pool_.Fill(seats_, cpus_);
    if (size != size_) size_ = size;
  }

  void Rest() {
    if (std::exchange(is_running_, false)) pool_.Leave(seats_);
  }

  void Notify(int worker, Helpers helpers) {
    const int size = size_.load(std::memory_order_relaxed);
    for (int step = helpers.stride; step < size && helpers.count > 0; step += helpers.stride) {
      Member& other = members_[(worker + step) % size];
      Mailbox* const mailbox = other.mailbox;
      if (mailbox == nullptr || other.is_busy.load(std::memory_order_relaxed)) continue;
      mailbox->Signal();
      --helpers.count;
    }
  }

  void Run(Job& job, int worker, Helpers helpers, const std::function<void()>& idle) {
    Member& self = members_[worker];
    if (self.depth == kMaxDepth) {
      while (!job.Done()) job.Help(worker);
      return;
    }
    Offer& offer = self.offers[self.depth++];
    if (worker > 0) ++offers_of_workers_;
    offer.job = &job;
    Notify(worker, helpers);
    const bool is_leaf = job.IsLeaf();
    const bool was_busy = self.is_busy.load(std::memory_order_relaxed);
    if (!is_leaf) self.is_busy.store(false, std::memory_order_relaxed);
    Mailbox& mailbox = *self.mailbox;
    while (true) {
      const uint64_t seen = mailbox.signals();
      self.Help(job);
      if (job.Done()) break;
      if (!is_leaf && HelpOthers(self, /*leaves_only=*/true)) continue;
      // An owner will have work again in a moment, and by yielding could lose a whole time slice to
      // a busy process. So it yields only if there are more threads than CPUs.
      const auto ready = [&] { return job.Done() || (!is_leaf && mailbox.signals() != seen); };
      if (!mailbox.Wait(ready, /*patient=*/false, /*yields=*/size_ > cpus_)) idle();
    }
    if (!is_leaf) self.is_busy.store(was_busy, std::memory_order_relaxed);
    offer.job = nullptr;
    if (worker > 0) --offers_of_workers_;
    SpinUntil([&] { return offer.visitors == 0; });
    --self.depth;
  }

 private:
  // How many nested jobs one worker can offer to the others. It runs a deeper job alone.
  static constexpr int kMaxDepth = 4;

  // A visitor counts itself before it reads the job, and the owner withdraws the job before it
  // reads the count, so the job outlives every visit.
  struct Offer {
    std::atomic<Job*> job = nullptr;
    std::atomic<int> visitors = 0;
  };

  struct alignas(2 * kAlignment) Member final : Seat {
    bool Work() override { return team->HelpOthers(*this, /*leaves_only=*/false); }

    bool Help(Job& job) {
      if (job.IsLeaf()) return job.Help(number);
      is_busy.store(true, std::memory_order_relaxed);
      const bool worked = job.Help(number);
      is_busy.store(false, std::memory_order_relaxed);
      return worked;
    }

    Members* team = nullptr;
    int number = 0;
    // Whether it is in a task that may be long, so that another worker would come sooner.
    std::atomic<bool> is_busy = false;
    alignas(kAlignment) std::array<Offer, kMaxDepth> offers;
    int depth = 0;
  };

  // Mostly only the caller has offered a job, and then no other member's line is read.
  bool HelpOthers(Member& self, bool leaves_only) {
    const int count = offers_of_workers_ > 0 ? static_cast<int>(members_.size()) : 1;
    bool helped = false;
    // The nearest member before this one comes first, since that is the likeliest to have called.
    for (int i = 0; i < count; ++i) {
      Member& owner = members_[(self.number + count - i) % count];
      for (Offer& offer : owner.offers) {
        if (offer.job == nullptr) break;
        ++offer.visitors;
        Job* const job = offer.job;
        const bool worked = job != nullptr && (job->IsLeaf() || !leaves_only) && self.Help(*job);
        if (worked) owner.mailbox.load()->Wake();
        --offer.visitors;
        helped |= worked;
      }
    }
    return helped;
  }

  ThreadPool& pool_ = ThreadPool::Shared();
  int generation_ = ForkGeneration();
  int cpus_ = UsableCpus();
  std::vector<Member> members_;
  std::vector<Seat*> seats_;
  std::atomic<int> size_ = 1;  // The first members, which have threads.
  alignas(kAlignment) std::atomic<int> offers_of_workers_ = 0;
  alignas(kAlignment) bool is_running_ = false;
  uint64_t version_ = 0;  // The pool's, when it last filled the seats.
  Mailbox callers_mailbox_;
};

Team::Team(int threads) : threads_(threads) {}

// A forked child has none of its parent's threads, so it can neither use nor destroy the members
// that it has inherited, and leaks them.
Team::~Team() {
  if (members_ != nullptr && members_->inherited()) std::ignore = members_.release();
}

void Team::Start() {
  if (members_ == nullptr || members_->inherited()) {
    std::ignore = members_.release();
    members_ = std::make_unique<Members>(threads_);
  }
  members_->Start();
}

void Team::Run(Job& job, int worker, Helpers helpers, const std::function<void()>& idle) {
  if (worker == 0 && (members_ == nullptr || members_->inherited() || !members_->is_in_job()))
    Start();
  members_->Run(job, worker, helpers, idle);
}

void Team::Notify(int worker, Helpers helpers) { members_->Notify(worker, helpers); }

void Team::Rest() {
  if (members_ != nullptr && !members_->inherited()) members_->Rest();
}

}  // namespace oarlock

#include "audit/compare/alignment.h"

#include <algorithm>
#include <deque>
#include <limits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

// An op that the other side removed or fused never finds a twin, so only the latest waiting ops are kept.
constexpr std::size_t kMostWaitingOps = 1U << 15U;
constexpr std::int64_t kAfterTheEnd = std::numeric_limits<std::int64_t>::max();

bool must_have_a_twin(const trace::Event& event) {
  return std::holds_alternative<trace::Step>(event) || std::holds_alternative<trace::Write>(event) ||
         std::holds_alternative<trace::Metric>(event);
}

class Side {
 public:
  struct Waiting {
    trace::Event event;
    std::uint64_t order = 0;
  };

  Side(Cursor& cursor, std::size_t index, const std::optional<Both<std::int64_t>>& resumed_at,
       AlignmentListener& listener)
      : cursor_(cursor), index_(index), resumed_at_(resumed_at), listener_(listener) {
    advance();
  }

  const trace::Event& head() const { return *head_; }
  std::uint64_t key() const { return key_; }
  std::int64_t step() const { return step_; }
  std::size_t lead() const { return lead_; }
  void catch_up() { lead_ = 0; }

  void advance() {
    while ((head_ = cursor_.next()) != nullptr) {
      if (resumed_at_ && cursor_.step() < (*resumed_at_)[index_]) continue;
      if (std::holds_alternative<trace::Step>(*head_) && !ordinals_.empty()) ordinals_ = {};
      const std::optional<std::uint64_t> name = name_of(*head_);
      if (!name) continue;
      key_ = mix(*name, head_->index());
      step_ = cursor_.step() + (resumed_at_ ? (*resumed_at_)[kReference] - (*resumed_at_)[index_] : 0);
      return;
    }
    step_ = kAfterTheEnd;
  }

  void set_aside() {
    ++lead_;
    waiting_.try_emplace(key_, Waiting{*head_, order_++});
    if (must_have_a_twin(*head_)) return advance();
    optional_.push_back(key_);
    if (optional_.size() > kMostWaitingOps) {
      waiting_.erase(optional_.front());
      optional_.pop_front();
    }
    advance();
  }

  // Calls `use` on the waiting event with this key, and forgets it.
  template <class Use>
  bool take(std::uint64_t key, const Use& use) {
    const auto found = waiting_.find(key);
    if (found == waiting_.end()) return false;
    use(found->second.event);
    lead_ = std::min<std::size_t>(lead_, order_ - found->second.order - 1);
    waiting_.erase(found);
    return true;
  }

  void end_step(std::int64_t step, const Side& other) {
    std::vector<const Waiting*> left;
    for (const auto& entry : waiting_) {
      if (must_have_a_twin(entry.second.event) && !other.broke_off()) left.push_back(&entry.second);
    }
    std::sort(left.begin(), left.end(), [](const Waiting* a, const Waiting* b) { return a->order < b->order; });
    for (const Waiting* waiting : left) listener_.unpaired(step, index_, waiting->event);
    if (!waiting_.empty()) waiting_ = {};
    optional_.clear();
    lead_ = 0;
  }

 private:
  bool broke_off() const {
    if (head_ != nullptr) return false;
    const std::optional<trace::End>& end = cursor_.end();
    return !end || end->out_of_time ||
           (end->outcome != trace::Outcome::completed && (end->outcome != trace::Outcome::stopped || resumed_at_));
  }

  // Names the nth use of `name` in this step.
  std::uint64_t nth(std::uint64_t name) { return mix(name, ordinals_[mix(name, head_->index())]++); }

  // The name that an event shares with its twin. Empty for events that are not compared.
  std::optional<std::uint64_t> name_of(const trace::Event& event) {
    if (const auto* op = std::get_if<trace::Op>(&event)) {
      listener_.read_op(index_, *op);
      return op->identity;
    }
    if (const auto* draw = std::get_if<trace::Draw>(&event)) return draw->identity;
    if (const auto* branch = std::get_if<trace::Branch>(&event)) return branch->identity;
    if (const auto* write = std::get_if<trace::Write>(&event)) {
      if (write->declaration && (write->value.digest == 0 || resumed_at_)) return std::nullopt;
      return nth(trace::digest_text(write->variable));
    }
    if (const auto* metric = std::get_if<trace::Metric>(&event)) return nth(trace::digest_text(metric->name));
    if (const auto* batch = std::get_if<trace::Batch>(&event)) return nth(cursor_.place(batch->source).id);
    if (std::holds_alternative<trace::Step>(event)) return 0;
    return std::nullopt;
  }

  Cursor& cursor_;
  std::size_t index_;
  const std::optional<Both<std::int64_t>>& resumed_at_;
  AlignmentListener& listener_;
  const trace::Event* head_ = nullptr;
  std::uint64_t key_ = 0;
  std::int64_t step_ = 0;
  std::size_t lead_ = 0;  // events set aside since its latest that was paired
  std::uint64_t order_ = 0;
  std::unordered_map<std::uint64_t, Waiting> waiting_;
  std::deque<std::uint64_t> optional_;
  std::unordered_map<std::uint64_t, std::uint64_t> ordinals_;
};

}  // namespace

void align(const Both<Cursor*>& cursors, const std::optional<Both<std::int64_t>>& resumed_at,
           AlignmentListener& listener) {
  Side left(*cursors[kReference], kReference, resumed_at, listener);
  Side right(*cursors[kVaried], kVaried, resumed_at, listener);
  for (std::int64_t step = 0; (step = std::min(left.step(), right.step())) != kAfterTheEnd;) {
    const auto with_left = [&](const trace::Event& twin) { listener.paired(step, left.head(), twin); };
    const auto with_right = [&](const trace::Event& twin) { listener.paired(step, twin, right.head()); };
    while (left.step() == step || right.step() == step) {
      const bool has_left = left.step() == step;
      const bool has_right = right.step() == step;
      if (has_left && has_right && left.key() == right.key()) {
        with_left(right.head());
        for (Side* side : {&left, &right}) {
          side->catch_up();
          side->advance();
        }
      } else if (has_left && right.take(left.key(), with_left)) {
        left.catch_up();
        left.advance();
      } else if (has_right && left.take(right.key(), with_right)) {
        right.catch_up();
        right.advance();
      } else {
        (has_left && (!has_right || left.lead() <= right.lead()) ? left : right).set_aside();
      }
    }
    left.end_step(step, right);
    right.end_step(step, left);
  }
}

}  // namespace samebits::audit

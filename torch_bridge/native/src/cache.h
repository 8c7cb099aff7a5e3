// From a call's signature to its command list. On a miss, Python serves the call and then says what it did.
#pragma once

#include <unordered_map>

#include "commands.h"

namespace clgen {

// A list, and the calls of its key that it serves.
struct Entry {
  struct Range {
    Number lowest, highest;
    bool is_wide = false;  // or else the number must have the very bits of `lowest`
  };

  CommandList list;
  std::vector<Range> ranges;
  std::optional<std::vector<int64_t>> aliases;  // if it matters which arguments overlap

  bool serves(const Signature& call) const {
    for (size_t at = 0; at < ranges.size(); at++) {
      const Number &number = call.numbers[at], &lowest = ranges[at].lowest, &highest = ranges[at].highest;
      if (number.kind == Number::generator) continue;
      const bool fits = !ranges[at].is_wide ? !std::memcmp(number.bits, lowest.bits, sizeof number.bits)
                        : number.kind == Number::real
                            ? lowest.as_real() <= number.as_real() && number.as_real() <= highest.as_real()
                            : lowest.bits[0] <= number.bits[0] && number.bits[0] <= highest.bits[0];
      if (!fits) return false;
    }
    return !aliases || *aliases == call.aliases();
  }
};

class Cache {
 public:
  std::shared_ptr<const Entry> find(const Signature& call) {
    std::lock_guard lock(mutex_);
    if (const auto match = entries_.find(call.key()); match != entries_.end()) {
      for (const auto& entry : match->second) {
        if (entry->serves(call)) return entry;
      }
    }
    return nullptr;
  }

  std::shared_ptr<const Entry> learn(const Signature& call, const char* description) {
    Reader reader{description};
    const std::vector<int64_t> addresses = reader.words();
    const auto is_same = [](int64_t theirs, uint64_t ours) { return static_cast<uint64_t>(theirs) == ours; };
    if (!std::equal(addresses.begin(), addresses.end(), call.addresses.begin(), call.addresses.end(), is_same))
      return nullptr;
    auto entry = std::make_shared<Entry>();
    if (reader.word()) entry->aliases = call.aliases();
    for (const Number& number : call.numbers) entry->ranges.push_back({number, number});
    const std::vector<int64_t> own_numbers = reader.list([&] { return read_range(reader, call, *entry); });
    if (std::count(own_numbers.begin(), own_numbers.end(), -1)) return nullptr;
    entry->list = read_list(reader, own_numbers);
    for (Source& source : entry->list.sources) {
      if (source.kind >= Source::as_integer && !entry->ranges[source.index].is_wide) source.kind = Source::fixed;
    }

    std::lock_guard lock(mutex_);
    auto& alike = entries_[std::string(call.key())];
    if (alike.size() == ENTRIES_PER_KEY) alike.pop_back();
    alike.insert(alike.begin(), entry);
    return entry;
  }

  // Python bounds its own cache, and calls this whenever that loses entries.
  void forget() {
    if (is_forked) return;
    std::lock_guard lock(mutex_);
    entries_.clear();
  }

 private:
  static constexpr size_t ENTRIES_PER_KEY = 16;

  // Gives the number's position in the signature, or -1.
  static int64_t read_range(Reader& reader, const Signature& call, Entry& entry) {
    const std::pair<int64_t, int64_t> place{reader.word(), reader.word()};
    const int64_t kind = reader.word(), lowest = reader.word(), highest = reader.word();
    const auto is_before = [](const Number& number, auto other) {
      return std::pair(number.argument, number.item) < other;
    };
    const auto match = std::lower_bound(call.numbers.begin(), call.numbers.end(), place, is_before);
    if (match == call.numbers.end() || std::pair(match->argument, match->item) != place) return -1;
    if (kind == match->kind && kind <= Number::real) {
      auto& range = entry.ranges[match - call.numbers.begin()];
      range.lowest.bits[0] = lowest, range.highest.bits[0] = highest, range.is_wide = true;
    }
    return match - call.numbers.begin();
  }

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::mutex mutex_;
  std::unordered_map<std::string, std::vector<std::shared_ptr<const Entry>>, Hash, std::equal_to<>> entries_;
};

inline Cache& cache = *new Cache;

// What Python is serving in this thread, if that can be learnt.
inline thread_local const Signature* missed_call;
inline thread_local std::unique_ptr<Signature> missed_graph;

class CachedKernel final : public c10::OperatorKernel {
 public:
  explicit CachedKernel(bool above_autograd) : above_autograd_(above_autograd) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) const {
    if (!runs_unseen()) return miss(op, stack, nullptr);
    const size_t arity = op.schema().arguments().size(), start = stack->size() - arity;
    Signature call(this, torch::jit::last(*stack, arity));
    if (above_autograd_) call.add_autograd_state();
    if (!call.is_complete) return miss(op, stack, nullptr);
    const auto entry = cache.find(call);
    if (!entry) return miss(op, stack, &call);
    Replay(entry->list, call).run(*stack);
    stack->erase(stack->begin() + start, stack->begin() + start + arity);
  }

 private:
  static void miss(const c10::OperatorHandle& op, torch::jit::Stack* stack, const Signature* call) {
    struct Restore {
      const Signature* outer;
      ~Restore() { missed_call = outer; }
    } restore{std::exchange(missed_call, call)};
    op.redispatchBoxed(PYTHON_KERNEL, stack);
  }

  bool above_autograd_;
};

// Takes the list for the call that Python is serving, and replays it. Gives the one result, a tuple of several, None,
// or the string "refused".
inline void learn_and_replay(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  const c10::IValue description = torch::jit::pop(*stack);
  const Signature* call = runs_unseen() ? missed_call : nullptr;  // planning may have started a recording
  const auto entry = call ? cache.learn(*call, description.toStringRef().data()) : nullptr;
  if (!entry) return stack->push_back("refused");
  torch::jit::Stack results;
  Replay(entry->list, *call).run(results);
  for (c10::IValue& result : results) {
    if (result.isTensor() && !result.toTensor().defined()) result = c10::IValue();  // as Python spells it
  }
  if (results.size() > 1) return stack->push_back(c10::ivalue::Tuple::create(std::move(results)));
  stack->push_back(results.empty() ? c10::IValue() : std::move(results[0]));
}

// A graph takes two calls, between which Python lets go of the inputs. So each can be freed after its last use.
struct FoundGraph {
  std::shared_ptr<const Entry> entry;
  Replay replay;
};
inline thread_local std::unique_ptr<FoundGraph> found_graph;

inline void find_graph(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t arity = op.schema().arguments().size();
  auto call = std::make_unique<Signature>(nullptr, torch::jit::last(*stack, arity));
  if (!runs_unseen() || !call->is_complete) call.reset();
  const auto entry = call ? cache.find(*call) : nullptr;
  found_graph.reset(entry ? new FoundGraph{entry, Replay(entry->list, *call)} : nullptr);
  missed_graph = entry ? nullptr : std::move(call);
  torch::jit::drop(*stack, arity);
  stack->emplace_back(entry != nullptr);
}

inline void replay_graph(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  const auto found = std::move(found_graph);
  TORCH_CHECK(found, "A signal handler or a finaliser has run compiled code while other compiled code was starting");
  found->replay.run(*stack);
}

}  // namespace clgen

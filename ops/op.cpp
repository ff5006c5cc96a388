#include "ops/op.h"

#include <fmt/format.h>

#include <deque>
#include <unordered_map>

#include "ops/table/definitions.h"

namespace samebits::ops {
namespace {

// Adds the checks that all ops share, and the op's name to every error.
decltype(Op::infer) checked_infer(const Op& op) {
  return [op](const Attributes& attributes, std::span<const Type> inputs) {
    try {
      if (op.arity < 0 && inputs.empty()) throw Error("expected at least one operand");
      if (op.arity >= 0 && std::ssize(inputs) != op.arity) {
        throw Error(fmt::format("expected {} operand{} but got {}", op.arity, op.arity == 1 ? "" : "s", inputs.size()));
      }
      if (op.floats_only && !is_float(inputs[0].dtype)) {
        throw Error(fmt::format("expected floats but got {}; cast it first", name(inputs[0].dtype)));
      }
      Type result = op.infer(attributes, inputs);
      element_count(result.shape);
      return result;
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", op.name, error.what()));
    }
  };
}

struct Table {
  Table() {
    using namespace table;
    for (const auto list : {elementwise_ops, reduction_ops, product_ops, indexing_ops, layout_ops}) {
      for (const Op& definition : list()) {
        Op& op = storage.emplace_back(definition);
        op.infer = checked_infer(definition);
        in_order.push_back(&op);
        by_name[op.name] = &op;
      }
    }
  }
  std::deque<Op> storage;
  std::vector<const Op*> in_order;
  std::unordered_map<std::string_view, const Op*> by_name;
};

const Table& the_table() {
  static const Table table;
  return table;
}

}  // namespace

std::span<const Op* const> all_ops() { return the_table().in_order; }

const Op* find_op(std::string_view name) {
  const auto found = the_table().by_name.find(name);
  return found == the_table().by_name.end() ? nullptr : found->second;
}

const Op& op(std::string_view name) { return *the_table().by_name.at(name); }

}  // namespace samebits::ops

// Einstein summation, lowered to a chain of matrix products.
#include <algorithm>
#include <cctype>
#include <map>
#include <string_view>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/math/matmul.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// A label is a letter's code. The axes of an ellipsis are ..., -2, -1, so that they align at the
// right, as in broadcasting, and sort before the letters.
using Labels = Ints;

// A value with a label for each axis.
struct Factor {
  Value value;
  Labels labels;
};

int64_t Find(const Labels& labels, int64_t label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}
bool Has(const Labels& labels, int64_t label) { return Find(labels, label) < std::ssize(labels); }

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Labels Within(Labels labels, const Labels& set) {
  labels.EraseIf([&](int64_t label) { return !Has(set, label); });
  return labels;
}

Labels Outside(Labels labels, const Labels& set) {
  labels.EraseIf([&](int64_t label) { return Has(set, label); });
  return labels;
}

// The equation

constexpr std::string_view kEllipsis = "...";

// An ellipsis stands for `spare` axes.
Labels ParseTerm(std::string_view term, int64_t spare) {
  const size_t dots = term.find(kEllipsis);
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      for (int64_t label = -spare; label < 0; ++label) labels.push_back(label);
      i += kEllipsis.size() - 1;
      continue;
    }
    const auto letter = static_cast<unsigned char>(term[i]);
    Require(letter < 128 && std::isalpha(letter) != 0,
            "a term may hold only letters and one ellipsis");
    labels.push_back(letter);
  }
  return labels;
}

std::vector<Factor> ParseInputs(std::string_view terms, Inputs in) {
  Require(std::count(terms.begin(), terms.end(), ',') + 1 == std::ssize(in),
          "the equation does not have one term for each operand");
  std::vector<Factor> factors;
  for (const Value x : in) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    factors.push_back({x, ParseTerm(term, x.rank() - std::ssize(ParseTerm(term, 0)))});
    Require(std::ssize(factors.back().labels) == x.rank(), "the term '", term,
            "' does not fit rank ", x.rank());
  }
  return factors;
}

// Parses the output's labels, which follow the arrow. Without an arrow they are the ellipsis,
// followed by the letters that occur only once, in sorted order.
Labels ParseOutput(std::string_view arrow_and_term, const std::vector<Factor>& factors) {
  std::map<int64_t, int> uses;
  for (const Factor& factor : factors) {
    for (const int64_t label : factor.labels) ++uses[label];
  }
  Labels output;
  if (arrow_and_term.empty()) {
    for (const auto& [label, count] : uses) {
      if (label < 0 || count == 1) output.push_back(label);
    }
    return output;
  }
  for (const int64_t label :
       ParseTerm(arrow_and_term.substr(2), uses.empty() ? 0 : -uses.begin()->first)) {
    Require(uses.contains(label), "the output's '", static_cast<char>(label), "' is in no operand");
    Require(!Has(output, label), "the output has '", static_cast<char>(label), "' twice");
    output.push_back(label);
  }
  return output;
}

// The arithmetic

// A label that occurs twice stands for a diagonal.
Factor WithoutRepeats(Factor x) {
  for (int second = 0; second < x.value.rank(); ++second) {
    const int64_t label = x.labels[second];
    const int64_t first = Find(x.labels, label);
    if (first == second) continue;
    Require(Compatible(x.value.shape()[first], x.value.shape()[second]), "the sizes of '",
            static_cast<char>(label), "' differ");
    x.labels.erase(x.labels.begin() + second);
    x.labels.erase(x.labels.begin() + first);
    return WithoutRepeats({Call("diagonal", {x.value}, {{"axis1", first}, {"axis2", second}}),
                           x.labels + Labels{label}});
  }
  return x;
}

Ints AxesOf(const Factor& x, const Labels& labels) {
  Ints axes;
  for (const int64_t label : labels) axes.push_back(Find(x.labels, label));
  return axes;
}

// The size of `x` along each label, or 1 for a label that `x` lacks.
Sizes SizesFor(const Factor& x, const Labels& labels) {
  Sizes sizes;
  for (const int64_t axis : AxesOf(x, labels)) {
    sizes.push_back(axis < x.value.rank() ? SizeOf(x.value, static_cast<int>(axis)) : 1);
  }
  return sizes;
}

Factor SummedTo(const Factor& x, const Labels& kept) {
  const Ints axes = AxesOf(x, Outside(x.labels, kept));
  return axes.empty() ? x
                      : Factor{Cast(Sum(x.value, axes), x.value.dtype()), Within(x.labels, kept)};
}

Value InOrder(const Factor& x, const Labels& order) {
  return Transpose(x.value, AxesOf(x, Within(order, x.labels)));
}

// Broadcasts `x` against `other` along the labels that they share.
Factor Matched(const Factor& x, const Factor& other) {
  for (const int64_t label : Within(x.labels, other.labels)) {
    const int64_t size = x.value.shape()[Find(x.labels, label)];
    const int64_t its = other.value.shape()[Find(other.labels, label)];
    Require(size == 1 || its == 1 || Compatible(size, its), "the sizes of '",
            label < 0 ? std::string(kEllipsis) : std::string(1, static_cast<char>(label)),
            "' differ");
  }
  return {Call("broadcast_with", {x.value, Vector(x.value.builder(), SizesFor(other, x.labels))}),
          x.labels};
}

// [batch..., rows, columns]
Value AsMatrices(const Factor& x, const Labels& batch, const Labels& rows, const Labels& columns) {
  Sizes shape = SizesFor(x, batch);
  shape.insert(shape.end(), {Product(SizesFor(x, rows)), Product(SizesFor(x, columns))});
  return Reshape(InOrder(x, batch + rows + columns), shape);
}

// Multiplies two factors, and sums over each label that is not `needed` later.
Factor Contract(Factor a, Factor b, const Labels& needed) {
  a = SummedTo(a, needed + b.labels);
  b = SummedTo(b, needed + a.labels);
  a = Matched(a, b);
  b = Matched(b, a);
  const Labels batch = Within(Within(a.labels, b.labels), needed);
  const Labels inner = Outside(a.labels, needed);
  const Labels rows = Outside(a.labels, b.labels);
  const Labels columns = Outside(b.labels, a.labels);
  const Value left = AsMatrices(a, batch, rows, inner);
  const Value right = AsMatrices(b, batch, inner, columns);
  Sizes shape = SizesFor(a, batch + rows);
  for (const Size& size : SizesFor(b, columns)) shape.push_back(size);
  return {Reshape(inner.empty() ? left * right : BatchProduct(left, right), shape),
          batch + rows + columns};
}

// Contracts the operands from left to right, except that outer products are put off as long as
// possible. The order does not depend on sizes, so that the gradient, which is written before sizes
// are known, repeats the same products.
Value Einsum(Inputs in, const Attrs& attrs) {
  CommonType(in, Accepts::kNumbers);
  std::string equation = attrs.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = std::min(equation.find("->"), equation.size());
  std::vector<Factor> rest = ParseInputs(std::string_view(equation).substr(0, arrow), in);
  const Labels output = ParseOutput(std::string_view(equation).substr(arrow), rest);
  for (Factor& factor : rest) factor = WithoutRepeats(factor);

  Factor result = rest.front();
  rest.erase(rest.begin());
  while (!rest.empty()) {
    auto next = std::find_if(rest.begin(), rest.end(), [&](const Factor& factor) {
      return !Within(factor.labels, result.labels).empty();
    });
    if (next == rest.end()) next = rest.begin();
    const Factor factor = *next;
    rest.erase(next);
    Labels needed = output;
    for (const Factor& later : rest) needed = needed + later.labels;
    result = Contract(result, factor, needed);
  }
  return InOrder(SummedTo(result, output), output);
}

const Registered kEinsum = Composite("einsum", Einsum)
                               .Arity(1, kAnyNumber)
                               .Attr("equation", "")
                               .Traits(kCostly | kBounded);

}  // namespace
}  // namespace oarlock

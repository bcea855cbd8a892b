#include "tests/properties/gradients_steps.h"

#include <numeric>

#include "runtime/text.h"
#include "tests/properties/dice.h"

namespace heddle::test {
namespace {

using State = Reducer::State;

template <typename T>
std::vector<T> with(std::vector<T> all, int axis,
                    const typename std::vector<T>::value_type& value) {
  all[axis] = value;
  return all;
}

// Each step takes `x`, which has an axis and is not empty, and works along `axis` if it needs one.
class Steps {
 public:
  Steps(Point& point, uint64_t seed) : dice(seed), point_(point), is_symbolic_(dice.one_in(2)) {}

  Tensor first() {
    Shape shape;
    for (int left = dice.between(1, 3); left > 0; --left) shape.push_back(extent());
    return data(shape);
  }

  Tensor after(const Tensor& x, std::string& text) {
    using Step = Tensor (Steps::*)(const Tensor&, int);
    const std::vector<std::pair<const char*, Step>> all{
        {"function", &Steps::function},   {"operator", &Steps::binary},
        {"broadcast", &Steps::broadcast}, {"view", &Steps::view},
        {"reshape", &Steps::reshape},     {"pad", &Steps::padded},
        {"coordinates", &Steps::reindex}, {"coordinates", &Steps::reindex},
        {"window", &Steps::window},       {"statistic", &Steps::statistic},
        {"reduction", &Steps::reduction}, {"scan", &Steps::running},
        {"sort", &Steps::sorted},         {"gather", &Steps::gathered},
        {"mask", &Steps::masked},         {"scatter", &Steps::scattered},
        {"placement", &Steps::placed},    {"segments", &Steps::segments},
        {"groups", &Steps::groups},       {"bags", &Steps::bags}};
    const auto [name, step] = dice.pick(all);
    const int axis = dice.between(0, x.rank() - 1);
    const Tensor y = (this->*step)(x, axis);
    text +=
        cat(" ", name, "(", y.name(), ", ", axis, ")[", join(point_.sizes_of(y.shape()), ","), "]");
    return y.rank() > 0 ? y : y.unsqueeze(0);
  }

  Dice dice;

 private:
  Expr extent(int value) { return is_symbolic_ && dice.one_in(2) ? point_.size(value) : value; }
  Expr extent() { return extent(dice.pick<int>({1, 2, 3, 4, 5, 6, 8, 8, 12, 20})); }
  Expr amount(int value) { return dice.one_in(4) ? point_.scalar(value) : value; }
  int length(const Tensor& x, int axis) const { return point_.value_of(x.size(axis)); }

  Tensor data(const Shape& shape) {
    return point_.input(shape, -2, 2, dice.one_in(4) ? dice.permutation(shape.size()) : Layout());
  }

  std::vector<double> drawn(const Shape& shape, int least, int most) {
    const Sizes sizes = point_.sizes_of(shape);
    std::vector<double> values(
        std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>()));
    for (double& value : values) value = dice.between(least, most);
    return values;
  }

  Tensor indices(const Shape& shape, int end, int least = 0) {
    const Type type = dice.one_in(2) ? i32 : i64;
    return point_.given(shape, type, drawn(shape, least, end - 1));
  }

  Tensor mask(const Shape& shape) { return point_.given(shape, boolean, drawn(shape, 0, 1)); }

  Tensor offsets(int positions) {
    const Shape shape{extent(dice.between(1, 5))};
    std::vector<double> values = drawn(shape, 0, positions);
    std::sort(values.begin(), values.end());
    return point_.given(shape, i64, values);
  }

  Tensor function(const Tensor& x, int /*axis*/) {
    const Tensor small = sin(x) * 0.9, positive = x * x + 0.5;
    return dice.pick<Tensor>({abs(x),
                              -x,
                              sqrt(positive),
                              rsqrt(positive),
                              exp(small),
                              exp2(small),
                              expm1(small),
                              log(positive),
                              log2(positive),
                              log1p(positive),
                              cos(x),
                              tan(small),
                              asin(small),
                              acos(small),
                              atan(x),
                              sinh(small),
                              cosh(small),
                              tanh(x),
                              asinh(x),
                              acosh(positive + 1),
                              atanh(small),
                              erf(x),
                              erfc(x),
                              softplus(x),
                              gelu(x),
                              sigmoid(x),
                              silu(x),
                              x.clamp(-0.7, 0.6),
                              pow(positive, 0.3),
                              where(x > 0.3, log(x), x * 2)});
  }

  Tensor of_two(const Tensor& a, const Tensor& b) {
    const Tensor positive = b * b + 0.7;
    return dice.pick<Tensor>({a + b, a - b, a * b, a * b, a / positive, a.maximum(b), a.minimum(b),
                              atan2(a, positive), pow(positive, sin(a)), where(a > b, a * b, b),
                              a % positive, fmod(a, positive), copysign(a, b),
                              a.clamp(b, positive)});
  }

  Tensor binary(const Tensor& x, int axis) {
    return of_two(x, dice.one_in(2) ? data(x.shape()) : sin(x.flip(axis) + 0.37));
  }

  Tensor broadcast(const Tensor& x, int axis) {
    Shape shape = with(x.shape(), axis, 1);
    shape.erase(shape.begin(), shape.begin() + dice.between(0, x.rank()));
    return of_two(x, data(shape));
  }

  Tensor view(const Tensor& x, int axis) {
    const int n = length(x, axis), start = dice.between(0, n - 1);
    switch (dice.between(0, x.rank() < 4 ? 6 : 4)) {
      case 0: return permute(x, dice.permutation(x.rank()));
      case 1: {
        const Expr first = amount(start), end = amount(dice.between(start + 1, n));
        return x.slice(axis, first, end, dice.between(1, 3));
      }
      case 2: return x.roll(amount(dice.between(-n, 2 * n)), axis);
      case 3: return concat({x, data(with(x.shape(), axis, extent())), x.flip(axis)}, axis);
      case 4: return x.flip(axis);
      case 5: return Tensor::stack({x, cos(x)}, axis);
      default: {
        const Tensor thin = x.unsqueeze(axis);
        return thin.expand(with(thin.shape(), axis, extent(3)));
      }
    }
  }

  Tensor reshape(const Tensor& x, int axis) {
    Shape shape = x.shape();
    if (dice.one_in(3)) return x.reshape({-1});
    if (dice.one_in(2)) return x.reshape(Shape(shape.rbegin(), shape.rend()));
    if (x.rank() == 4) return x.reshape({shape[0], -1, shape[3]});
    shape[axis] = -1;
    shape.insert(shape.begin() + axis + dice.between(0, 1), std::gcd(length(x, axis), 12));
    return x.reshape(shape);
  }

  Tensor padded(const Tensor& x, int axis) {
    const auto mode = static_cast<PadMode>(dice.between(0, 3));
    std::vector<Expr> pads;
    for (int at = x.rank() - 1; at >= std::max(axis, x.rank() - 2); --at) {
      const int most = mode == PadMode::reflect ? std::min(length(x, at) - 1, 3) : 3;
      pads.push_back(amount(dice.between(length(x, at) > 1 ? -1 : 0, most)));
      pads.push_back(amount(dice.between(0, most)));
    }
    return pad(x, pads, mode);
  }

  // Of the axis, and of one more that has `k` places.
  std::function<Expr(const Expr&, const Expr&)> coordinate(const Expr& n) {
    const int a = dice.pick<int>({1, 1, 1, 2, 3, -1, -2}), b = dice.pick<int>({0, 1, 1, 2, 3, -1});
    const int divisor = dice.between(2, 4), form = dice.between(0, 9);
    const Expr shift = amount(dice.between(-3, 3)), scale = amount(dice.between(1, 3));
    return [=](const Expr& i, const Expr& k) -> Expr {
      const Expr sum = i * a + k * b + shift;
      switch (form) {
        case 0: return sum / divisor;
        case 1: return sum % n;
        case 2: return clamp(sum, 0, n - 1);
        case 3: return (i ^ 1) + k * b;
        case 4: return i * i % 7 + k;
        case 5: return select(i < divisor, sum, i - divisor);
        case 6: return i / divisor * divisor + (divisor - 1 - i % divisor) + k * b;
        case 7: return i * scale + k;
        default: return sum;
      }
    };
  }

  Tensor reindex(const Tensor& x, int axis) {
    const auto place = coordinate(x.size(axis));
    const int other = dice.between(0, x.rank() - 1);
    const bool twice = dice.one_in(3);
    return compute("moved", with(x.shape(), axis, extent()), [&](const Index& i) {
      const Expr value =
          x.read_or(with(i, axis, place(i[axis], other == axis ? 1 : i[other])), 0.5);
      return twice ? value * x.read_or(with(i, axis, i[axis] - 1), 1.5) : value;
    });
  }

  Tensor window(const Tensor& x, int axis) {
    const auto place = coordinate(x.size(axis));
    const Tensor taps = data({extent(dice.between(2, 4))});
    const Reducer reducer = dice.one_in(4) ? Reducer::max() : Reducer::sum();
    return reduce("window", with(x.shape(), axis, extent()), taps.shape(), reducer, [&](Index i) {
      const Expr k = i.back();
      i.pop_back();
      return x.read_or(with(i, axis, place(i[axis], k)), 0.5) * taps(k);
    });
  }

  Tensor statistic(const Tensor& x, int axis) {
    std::vector<int> axes{axis};
    if (axis > 0 && dice.one_in(3)) axes.push_back(0);
    const bool keeps = dice.one_in(2);
    const Tensor y = dice.pick<Tensor>({x.sum(axes, keeps), x.mean(axes, keeps),
                                        x.var(axes, keeps, 0), x.logsumexp(axes, keeps),
                                        x.max(axes, keeps), x.min(axes, keeps), x.softmax(axes)});
    return keeps && dice.one_in(2) ? x * y : y;
  }

  static TupleReducer online_logsumexp() {
    return {[](const Values& v, const Expr&) { return State{v[0], Expr(1.0)}; },
            [](const std::vector<Type>&) { return State{Expr(-1e30), Expr(0.0)}; },
            [](const State& a, const State& b) {
              const Expr peak = max(a[0], b[0]);
              return State{peak, a[1] * exp(a[0] - peak) + b[1] * exp(b[0] - peak)};
            },
            [](const State& s) { return Values{s[0] + log(s[1])}; }};
  }

  // Of one term, and with a float as its first result.
  TupleReducer reducer(bool may_be_opaque) {
    std::vector<TupleReducer> all{
        TupleReducer::of(Reducer::sum()), TupleReducer::of(Reducer::prod()),
        TupleReducer::of(Reducer::max()), TupleReducer::of(Reducer::min()),
        TupleReducer::max_and_position(), TupleReducer::mean_and_variance()};
    if (may_be_opaque) all.push_back(online_logsumexp());
    return dice.pick(all);
  }

  // What is infinite or NaN, as the result of no terms may be, becomes 0.
  static Tensor finite_sum(const std::vector<Tensor>& results) {
    const bool has_two = results.size() > 1 && results[1].type().is_float();
    const Tensor sum = has_two ? results[0] + results[1] * 0.7 : results[0];
    return where(abs(sum) < 1e20, sum, 0);
  }

  // Long products stay near 1.
  static Tensor near_one(const Tensor& x) { return atan(x) * 0.3 + 1; }

  Tensor reduction(const Tensor& x, int axis) {
    return finite_sum(reduce("reduced", {near_one(x)}, axis, reducer(true)));
  }

  Tensor running(const Tensor& x, int axis) {
    if (dice.one_in(8)) return scan_all("all", x, Reducer::sum());
    ScanOptions options(dice.one_in(3) ? ScanKind::exclusive : ScanKind::inclusive);
    if (dice.one_in(3)) options = options.reversed();
    if (dice.one_in(4)) options = options.restarting_at(mask({x.size(axis)}));
    if (dice.all_but_one_in(3)) {
      const std::vector<Tensor> all = scan("scanned", {near_one(x)}, axis, reducer(true), options);
      return finite_sum(dice.one_in(6) ? std::vector{scan_total("total", all[0])} : all);
    }
    TupleReducer affine;
    affine.identity = [](const std::vector<Type>&) { return State{Expr(1.0), Expr(0.0)}; };
    affine.combine = [](const State& p, const State& q) {
      return State{p[0] * q[0], p[1] * q[0] + q[1]};
    };
    affine.is_commutative = false;
    const std::vector<Tensor> all =
        scan("recurrence", {sin(x), data(x.shape())}, axis, affine, options);
    return dice.one_in(3) ? finite_sum(all) : all[1];
  }

  Tensor sorted(const Tensor& x, int axis) {
    // Values that are equal but for their rounding would have no derivative.
    const Tensor distinct = x + data(x.shape());
    const bool descends = dice.one_in(2);
    const Tensor::Sorted all =
        dice.one_in(2) ? distinct.sort(axis, descends)
                       : distinct.topk(dice.between(1, length(x, axis)), axis, descends);
    return dice.one_in(3) ? gather(x, axis, all.indices) : all.values;
  }

  Tensor gathered(const Tensor& x, int axis) {
    const Expr picks = extent();
    if (dice.one_in(2)) return index_select(x, axis, indices({picks}, length(x, axis)));
    return gather(x, axis, indices(with(x.shape(), axis, picks), length(x, axis)));
  }

  Tensor masked(const Tensor& x, int axis) {
    Shape shape = x.shape();
    if (dice.one_in(2)) std::fill(shape.begin() + axis + 1, shape.end(), 1);
    const Tensor where = mask(shape);
    switch (dice.between(0, 3)) {
      case 0: return masked_fill(x, where, 0.25);
      case 1: return masked_scatter(x, where, data(x.shape()));
      case 2: return masked_scatter(data(x.shape()), where, x);
      default: {
        const Selection chosen = masked_select(x, where);
        return Tensor::where(Tensor::arange(chosen.values.size(0)) < chosen.count, chosen.values,
                             0);
      }
    }
  }

  Tensor scattered(const Tensor& x, int axis) {
    const Tensor into = data(with(x.shape(), axis, extent()));
    const int n = length(into, axis);
    const Sum sum = dice.one_in(4) ? Sum::fp32_atomic : Sum::deterministic;
    switch (dice.between(0, 5)) {
      case 0: return index_add(into, axis, indices({x.size(axis)}, n), x, -2, sum);
      case 1: return scatter_add(into, axis, indices(x.shape(), n), x, sum);
      case 2: return scatter(into, axis, indices(x.shape(), n), x);
      case 3: {
        const Tensor index = indices({x.size(axis)}, n, -1), weight = data({x.size(axis)});
        const auto entry = [&](const Index& i) {
          return Placed{index(i[axis]) >= 0, with(i, axis, index(i[axis])), x(i) * weight(i[axis])};
        };
        return accumulate("combined", into, {x.shape(), entry}, sum);
      }
      default: {
        const Tensor index = indices(x.shape(), n);
        const auto how = static_cast<Reduce>(dice.between(0, 4));
        return scatter_reduce(into, axis, index, near_one(x), how, dice.one_in(2));
      }
    }
  }

  Tensor placed(const Tensor& x, int axis) {
    const Expr size = extent();
    std::vector<double> places;
    for (const int place : dice.permutation(length(x, axis) + 2)) places.push_back(place - 1);
    places.resize(length(x, axis));
    const Tensor index = point_.given({x.size(axis)}, i64, places);
    const auto entry = [&](const Index& i) {
      return Placed{index(i[axis]) != 2, with(i, axis, index(i[axis])), x(i) * x(i)};
    };
    const Shape shape = with(x.shape(), axis, size);
    return dice.one_in(3) ? place("placed", shape, x.shape(), entry, 1)
                          : place_into("placed", data(shape), x.shape(), entry);
  }

  Tensor segments(const Tensor& x, int /*axis*/) {
    const Segments all = segments_of("segments", offsets(length(x, 0)), x.size(0));
    const Tensor terms = near_one(x), counts = mask({x.size(0)});
    std::function<Expr(const Expr&)> takes;
    if (dice.one_in(3)) takes = [&](const Expr& p) { return counts(p); };
    const auto term = [&](const Index& i) { return Values{terms(i)}; };
    return finite_sum(reduce_segments("pooled", all, {x.shape().begin() + 1, x.shape().end()},
                                      reducer(false), term, takes));
  }

  Tensor groups(const Tensor& x, int axis) {
    const Tensor table = data(with(x.shape(), axis, extent()));
    const Tensor index = indices({x.size(axis)}, length(table, axis));
    const Grouping grouping = group_by("groups", index, table.size(axis));
    switch (dice.between(0, 2)) {
      case 0: return index_add(table, axis, grouping, x);
      case 1: return index_select(x, axis, grouping.order.floor_divide(dice.between(1, 2)));
      default: return index_select(index_add(table, axis, grouping, x) * table, axis, index);
    }
  }

  Tensor bags(const Tensor& x, int /*axis*/) {
    const Tensor table = x.rank() == 2 ? x : x.reshape({x.size(0), -1});
    const auto mode = static_cast<BagMode>(dice.between(0, 2));
    const bool is_ragged = dice.one_in(2);
    Shape shape{extent()};
    if (!is_ragged) shape.push_back(extent(3));
    Bags all{indices(shape, length(table, 0))};
    if (is_ragged) all.offsets = offsets(length(all.index, 0));
    if (mode == BagMode::sum && dice.one_in(2)) all.weights = data(shape);
    if (dice.one_in(3)) all.padding_idx = 0;
    return embedding_bag(table, all, mode);
  }

  Point& point_;
  bool is_symbolic_;
};

}  // namespace

SmoothPipeline::SmoothPipeline(uint64_t seed, int most_steps) : point(seed) {
  Steps steps(point, seed);
  Tensor x = steps.first();
  text = cat(" [", join(point.sizes_of(x.shape()), ","), "]");
  for (int left = steps.dice.between(1, most_steps); left > 0; --left) {
    x = steps.after(x, text);
    if (left == 1 || steps.dice.one_in(5)) outputs.push_back(x + 0);
  }
}

}  // namespace heddle::test

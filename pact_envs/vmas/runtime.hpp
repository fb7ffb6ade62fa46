// The fixed part of a compiled step. native.py appends the definition of compute_lanes.
#include <math.h>

#include <cstdint>
#include <cstring>
#include <vector>

constexpr int LANE_COUNT = 8;  // envs in one vector
typedef float Lanes __attribute__((vector_size(4 * LANE_COUNT)));
typedef int32_t Mask __attribute__((vector_size(4 * LANE_COUNT)));

// flags[k] is the assumed value of the k-th batch-wide condition. seen[k] accumulates its operand.
static void compute_lanes(const Lanes* inputs, Lanes* outputs, Lanes* slots, const Lanes* flags,
                          Lanes* seen);

static inline Lanes from_bits(int32_t bits) { return (Lanes)(Mask{} + bits); }
static inline Lanes to_number(Mask mask) { return (Lanes)(mask & (Mask)(Lanes{} + 1)); }

// A NaN propagates, as in torch.
static inline Lanes minimum(Lanes a, Lanes b) { return ((a < b) | (a != a)) ? a : b; }
static inline Lanes maximum(Lanes a, Lanes b) { return ((a > b) | (a != a)) ? a : b; }

template <float (*function)(float)>
static inline Lanes map_lanes(Lanes a) {
  for (int lane = 0; lane < LANE_COUNT; lane++) a[lane] = function(a[lane]);
  return a;
}

template <float (*function)(float, float)>
static inline Lanes map_lanes(Lanes a, Lanes b) {
  for (int lane = 0; lane < LANE_COUNT; lane++) a[lane] = function(a[lane], b[lane]);
  return a;
}

static float power(float base, float exponent) {
  return exponent == 2 ? base * base : powf(base, exponent);
}

static float floor_modulo(float a, float b) {
  float rest = fmodf(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

__attribute__((noinline)) static Lanes log_add_exp(Lanes a, Lanes b) {
  Lanes result = maximum(a, b), exponent = minimum(a, b) - result;
  for (int lane = 0; lane < LANE_COUNT; lane++)
    if (exponent[lane] > -17) result[lane] += log1pf(expf(exponent[lane]));  // else under 5e-8
  return result;
}

// The fields of native.py's _Sizes.
struct Sizes {
  int64_t state, agents, action, changed_state, observations, scalars, slots, flags;
};

// Steps all envs. The arrays have the shapes that TracedStep documents.
//
// A batch-wide condition is known only after every env has run. So a pass assumes the values in
// `flags`, and is repeated until it confirms them. The result does not depend on the initial values.
extern "C" void run_step(const Sizes* sizes, int64_t batch, const float* state,
                         const float* actions, float* changed_state, float* results, bool* flags) {
  const Sizes n = *sizes;
  std::vector<Lanes> inputs(n.state + n.agents * n.action), slots(n.slots), assumed(n.flags);
  std::vector<Lanes> outputs(n.changed_state + n.observations + n.scalars);
  const Lanes *observations = &outputs[n.changed_state], *scalars = observations + n.observations;
  for (bool is_confirmed = false; !is_confirmed;) {
    std::vector<Lanes> seen(n.flags);
    for (int64_t k = 0; k < n.flags; k++) assumed[k] = Lanes{} + float(flags[k]);
    for (int64_t start = 0; start < batch; start += LANE_COUNT) {
      const int64_t count = batch - start < LANE_COUNT ? batch - start : LANE_COUNT;
      for (int lane = 0; lane < LANE_COUNT; lane++) {
        const int64_t env = start + (lane < count ? lane : 0);  // spare lanes repeat an env
        for (int64_t k = 0; count < LANE_COUNT && k < n.state; k++)
          inputs[k][lane] = state[k * batch + env];
        for (int64_t i = 0; i < n.agents; i++)
          for (int64_t k = 0; k < n.action; k++)
            inputs[n.state + i * n.action + k][lane] = actions[(i * batch + env) * n.action + k];
      }
      for (int64_t k = 0; count == LANE_COUNT && k < n.state; k++)
        memcpy(&inputs[k], state + k * batch + start, sizeof(Lanes));
      compute_lanes(inputs.data(), outputs.data(), slots.data(), assumed.data(), seen.data());
      auto store_rows = [&](float* target, const Lanes* rows, int64_t row_count) {
        for (int64_t k = 0; k < row_count; k++)
          if (count == LANE_COUNT)  // a constant size is one instruction
            memcpy(target + k * batch + start, rows + k, sizeof(Lanes));
          else
            memcpy(target + k * batch + start, rows + k, count * sizeof(float));
      };
      store_rows(changed_state, outputs.data(), n.changed_state);
      store_rows(results + batch * n.observations, scalars, n.scalars);
      for (int lane = 0; lane < count; lane++)
        for (int64_t k = 0; k < n.observations; k++)
          results[(start + lane) * n.observations + k] = observations[k][lane];
    }
    is_confirmed = true;
    for (int64_t k = 0; k < n.flags; k++) {
      bool value = false;
      for (int lane = 0; lane < LANE_COUNT; lane++) value |= seen[k][lane] != 0;
      is_confirmed &= value == flags[k];
      flags[k] = value;
    }
  }
}

"""The adaptive estimator: shortfall = g·sᵀψ, with a fast scalar g and a slow unit vector s.

Each agent runs ten Kalman filters, and averages them by their recent prediction errors:

- Eight scalar filters track g, from nearly constant to accelerating. They share s, which follows
  the gradient of their averaged error.
- Two vector filters track each gain separately, for gains that do not move together.

An error in the channels, such as a lost broadcast, makes the residual of that average correlated in
time. A first-order autoregression predicts the next residual from the last one.

A filter's gain depends only on the ratio of its process noise to its measurement noise. The filters
differ in that ratio, so the weights estimate it. Covariances are in units of the measurement noise
divided by the running mean of (sᵀψ)², which makes the constants independent of an env's units.
"""

import numpy as np

from pact_wrappers.array_types import Bools, Floats, Info, State
from pact_wrappers.contract import HARM_PROPERTIES, MAX_SHORTFALLS
from pact_wrappers.jit import compile_kernel
from pact_wrappers.rls import predict_from_channels

# One column for each scalar filter. The constants of this module were chosen on VMAS Balance and
# the two feeders, with the default driver and period and seeds from 1000 on.
# fmt: off
LEVEL_NOISE =        np.array([1e-4, 0.1, 0.0,  0.0,  0.0,    0.0,  0.0,  0.0])
SLOPE_NOISE =        np.array([0.0,  0.0, 1e-6, 1e-4, 1.5e-3, 0.02, 1.0,  0.0])
ACCELERATION_NOISE = np.array([0.0,  0.0, 0.0,  0.0,  0.0,    0.0,  1.0,  1e-5])
SLOPE_DECAY =        np.array([0.0,  0.0, 0.99, 0.99, 1.0,    1.0,  0.98, 0.98])
ACCELERATION_DECAY = np.array([0.0,  0.0, 0.0,  0.0,  0.0,    0.0,  0.9,  0.9])
# A fast filter amplifies errors in the channels, so its errors count more.
ERROR_PENALTY =      np.array([1.0,  2.0, 1.0,  1.0,  1.0,    1.0,  2.0,  1.0])
# fmt: on
VECTOR_NOISE, VECTOR_ERROR_PENALTY = np.array([0.05, 1.0]), np.array([1.0, 4.0])
SCALAR_COUNT, VECTOR_COUNT = len(LEVEL_NOISE), len(VECTOR_NOISE)

SHORT_RATE, LONG_RATE = 0.12, 0.005  # of the two moving averages of a filter's squared error
WEIGHT_EXPONENT = 16  # a filter's weight is its error to the power of minus this
MEAN_WINDOW = 1000  # measurements in the running means
SHORTFALL_WEIGHT = 0.1  # of y² in the mean of (sᵀψ)², which bounds g while the channels are small
INITIAL_VARIANCE, MAX_VARIANCE = 10.0, 1e6
DIRECTION_VARIANCE, DIRECTION_NOISE = 0.1, 1e-6
SENSITIVITY_DECAY = 0.98
# An episode may start anywhere in the driver's cycle. So a reset moves g towards its mean, and adds
# a variance that is proportional to the signal-to-noise ratio.
RESET_REVERSION, RESET_VARIANCE, RESET_SLOPE_VARIANCE, MAX_SIGNAL_TO_NOISE = 0.7, 300.0, 0.01, 1e3
# A saturated shortfall only bounds g·sᵀψ from below. It may exceed the largest shortfall by this
# many standard deviations of the error; beyond that it is clipped, and its slope decays.
SATURATION_MARGIN, SATURATION_DECAY = 3.0, 0.8
# The residual's autoregression is fitted over about 1 / RESIDUAL_RATE steps. It is applied only as
# far as the share of the variance that it explains exceeds MIN_EXPLAINED_SHARE.
RESIDUAL_RATE, MIN_EXPLAINED_SHARE = 0.01, 0.05
UNBOUNDED = 1e100
NO_PENDING_STEPS = np.zeros(0)
EPSILON = 1e-60  # added to decaying values, which would otherwise become slow subnormals

# Offsets into an agent's `scalar_filters`. Constant offsets let the compiler vectorise the loops.
LEVEL, SLOPE, ACCELERATION, P00, P01, P02, P11, P12, P22, SHORT_ERROR, LONG_ERROR, WEIGHT = range(
    0, 12 * SCALAR_COUNT, SCALAR_COUNT
)
# Rows of an agent's `direction`: s, and the derivatives of the averaged g and slope by s.
DIRECTION, LEVEL_SENSITIVITY, SLOPE_SENSITIVITY = range(3)
# Indices into an agent's `statistics`, in which u is sᵀψ and e is the averaged error.
COUNT, MEAN_UU, MEAN_UY, MEAN_YY, MEAN_EE, RECENT_EE, MAX_SHORTFALL, HAS_RESETS = range(8)
# Indices into an agent's `residual_moments`: moving sums of products of two consecutive residuals.
PREVIOUS_SQUARED, LAG_PRODUCT, CURRENT_SQUARED = range(3)

_inline_kernel = compile_kernel(inline="always", fastmath=True, error_model="numpy")


class Adaptive:
    """The estimator of `PACT(estimator="adaptive")`. It has no parameters and no intercept."""

    reads: tuple[str, ...] = ("channels", "reach")

    def start(self, info: Info, harm: str) -> State:
        batch, n, d, classes = info["channels"].shape
        identity = np.eye(classes)
        scalar_filters = np.zeros(WEIGHT + SCALAR_COUNT)
        scalar_filters[P00:P01] = INITIAL_VARIANCE
        scalar_filters[SHORT_ERROR:WEIGHT], scalar_filters[WEIGHT:] = EPSILON, 1 / SCALAR_COUNT
        statistics = np.full(HAS_RESETS + 1, EPSILON)
        statistics[COUNT], statistics[MAX_SHORTFALL] = 0, MAX_SHORTFALLS.get(harm, UNBOUNDED)
        statistics[HAS_RESETS] = not HARM_PROPERTIES[harm].single_step_episodes
        agent_state = {
            "gains": np.zeros(classes),
            "scalar_filters": scalar_filters,
            "direction": np.outer([classes**-0.5, 0, 0], np.ones(classes)),
            "direction_covariance": DIRECTION_VARIANCE * identity,
            "vector_gains": np.zeros((VECTOR_COUNT, classes)),
            "vector_covariance": np.tile(INITIAL_VARIANCE * identity, (VECTOR_COUNT, 1, 1)),
            "vector_errors": np.full((VECTOR_COUNT, 2), EPSILON),
            "statistics": statistics,
            "filter_prediction": np.zeros(d),
            "residuals": np.zeros(d),
            "residual_moments": np.array([EPSILON, 0.0, EPSILON]),
        }
        state = {
            key: np.broadcast_to(values, (batch, n, *values.shape)).copy()
            for key, values in agent_state.items()
        }
        return state | {"features": np.zeros_like(info["channels"])}

    def predict(self, state: State, info: Info, used: Bools) -> Floats:
        gains, features, statistics = state["gains"], state["features"], state["statistics"]
        pending_steps = info.get("pending_steps", NO_PENDING_STEPS)
        first = info.get("pending_reset", info["first"])
        _update_filters(
            (0,) * gains.shape[2],
            gains,
            features,
            state["scalar_filters"],
            state["direction"],
            state["direction_covariance"],
            state["vector_gains"],
            state["vector_covariance"],
            state["vector_errors"],
            statistics,
            info["shortfall"],
            first,
            used,
            pending_steps,
            np.empty((2, gains.shape[2])),
        )
        return _add_residual_forecast(
            predict_from_channels(gains, features, info["channels"], info["reach"]),
            state["filter_prediction"],
            state["residuals"],
            state["residual_moments"],
            statistics,
            info["shortfall"],
            first,
            used,
            pending_steps,
        )


@compile_kernel(error_model="numpy")
def _add_residual_forecast(
    prediction: Floats,
    last_prediction: Floats,
    residuals: Floats,
    moments: Floats,
    statistics: Floats,
    shortfall: Floats,
    first: Floats,
    used: Bools,
    pending_steps: Floats,
) -> Floats:
    """Update the residual's autoregression, and add its forecast to the filters' `prediction`."""
    batch, n, d = prediction.shape
    for b in range(batch):
        extra_steps = int(pending_steps[b]) if len(pending_steps) else 0
        for i in range(n):
            previous_squared, lag_product, current_squared = (
                moments[b, i, PREVIOUS_SQUARED],
                moments[b, i, LAG_PRODUCT],
                moments[b, i, CURRENT_SQUARED],
            )
            for port in range(d):
                if first[b, i] and statistics[b, i, HAS_RESETS]:
                    residuals[b, i, port] = 0.0
                if used[b, i, port]:
                    previous = residuals[b, i, port]
                    current = shortfall[b, i, port] - last_prediction[b, i, port]
                    decay = 1 - RESIDUAL_RATE
                    previous_squared = decay * previous_squared + previous * previous + EPSILON
                    lag_product = decay * lag_product + previous * current + EPSILON
                    current_squared = decay * current_squared + current * current + EPSILON
                    residuals[b, i, port] = current
            moments[b, i, PREVIOUS_SQUARED] = previous_squared
            moments[b, i, LAG_PRODUCT] = lag_product
            moments[b, i, CURRENT_SQUARED] = current_squared
            # The correlation, unlike the regression's slope, lies in [-1, 1].
            correlation = lag_product / np.sqrt(previous_squared * current_squared)
            coefficient = 0.0
            if correlation * correlation > MIN_EXPLAINED_SHARE:
                coefficient = correlation - MIN_EXPLAINED_SHARE / correlation
                coefficient **= 1 + extra_steps
            max_shortfall = statistics[b, i, MAX_SHORTFALL]
            for port in range(d):
                last_prediction[b, i, port] = value = min(prediction[b, i, port], max_shortfall)
                value = min(value + coefficient * residuals[b, i, port], max_shortfall)
                prediction[b, i, port] = value if value * value > EPSILON else 0.0
    return prediction


# Without Numba's runtime, array views are not reference-counted, and nothing can be allocated.
@compile_kernel(fastmath=True, error_model="numpy", _nrt=False)
def _update_filters(
    class_tuple: tuple[int, ...],
    gains: Floats,
    features: Floats,
    scalar_filters: Floats,
    directions: Floats,
    direction_covariances: Floats,
    vector_gains: Floats,
    vector_covariances: Floats,
    vector_errors: Floats,
    all_statistics: Floats,
    shortfall: Floats,
    first: Floats,
    used: Bools,
    pending_steps: Floats,
    workspace: Floats,
) -> None:
    """Update every agent's filters, and write the gains of the next step to `gains`.

    Args:
        class_tuple: Any tuple with one entry for each class. Its length is a compile-time constant,
            so the loops over the classes are unrolled.
        pending_steps: Shape (batch,), or empty: further steps to extrapolate by, under a delay.
        workspace: Shape (2, classes).
    """
    batch, n, d, _ = features.shape
    classes = len(class_tuple)
    gradient, kalman_gain = workspace[0], workspace[1]
    for b in range(batch):
        extra_steps = int(pending_steps[b]) if len(pending_steps) else 0
        for i in range(n):
            filters, statistics = scalar_filters[b, i], all_statistics[b, i]
            direction, direction_P = directions[b, i], direction_covariances[b, i]
            theta, theta_P = vector_gains[b, i], vector_covariances[b, i]
            errors = vector_errors[b, i]
            if first[b, i] and statistics[HAS_RESETS] and statistics[COUNT]:
                _start_episode(filters, direction, theta_P, statistics)
            is_measured, u = False, 0.0
            for port in range(d):
                if not used[b, i, port]:
                    continue
                psi, y = features[b, i, port], shortfall[b, i, port]
                u = _compute_dot(direction[DIRECTION], psi, classes)
                rate = _update_means(statistics, u, y)
                decays = (1.0, 1.0) if is_measured else (1 - SHORT_RATE, 1 - LONG_RATE)
                is_measured = True
                for k in range(VECTOR_COUNT):
                    predicted = _compute_dot(theta[k], psi, classes)
                    squared_error = (y - min(predicted, statistics[MAX_SHORTFALL])) ** 2 + EPSILON
                    errors[k, 0] = decays[0] * errors[k, 0] + squared_error
                    errors[k, 1] = decays[1] * errors[k, 1] + squared_error
                    _update_covariance(theta_P[k], psi, statistics[MEAN_UU], kalman_gain, classes)
                    for c in range(classes):
                        theta[k, c] += kalman_gain[c] * (y - predicted)
                error, level, level_gain, slope_gain = _update_scalar_filters(
                    filters, statistics, u, y, decays
                )
                squared_error = error * error + EPSILON
                statistics[MEAN_EE] += rate * (squared_error - statistics[MEAN_EE])
                statistics[RECENT_EE] += max(rate, SHORT_RATE) * (
                    squared_error - statistics[RECENT_EE]
                )
                for c in range(classes):  # of the averaged prediction, by s
                    gradient[c] = level * psi[c] + u * direction[LEVEL_SENSITIVITY, c]
                    direction[LEVEL_SENSITIVITY, c] -= level_gain * gradient[c]
                    direction[SLOPE_SENSITIVITY, c] -= slope_gain * gradient[c]
                if level * u <= statistics[MAX_SHORTFALL]:
                    variance = statistics[RECENT_EE] + 1e-6 * statistics[MEAN_YY]
                    _remove_component(gradient, direction[DIRECTION], classes)
                    _update_covariance(direction_P, gradient, variance, kalman_gain, classes)
                    _rotate_direction(direction, filters, kalman_gain, error, classes)
            if is_measured:
                _clip_saturated_levels(filters, statistics, u)
                _advance_vectors(direction, direction_P, theta_P, classes)
            for _ in range(is_measured + extra_steps):
                _advance_scalar_filters(filters)
            _average_filters(gains[b, i], filters, direction, theta, errors, classes)


@_inline_kernel
def _compute_dot(left: Floats, right: Floats, size: int) -> float:
    total = 0.0
    for k in range(size):
        total += left[k] * right[k]
    return total


@_inline_kernel
def _remove_component(vector: Floats, unit_vector: Floats, size: int) -> None:
    component = _compute_dot(vector, unit_vector, size)
    for k in range(size):
        vector[k] -= component * unit_vector[k]


@_inline_kernel
def _update_covariance(P: Floats, h: Floats, noise: float, kalman_gain: Floats, size: int) -> None:
    """Update `P` for a measurement along `h` with variance `noise`, and write the Kalman gain."""
    for j in range(size):
        kalman_gain[j] = 0.0
        for k in range(size):
            kalman_gain[j] += P[j, k] * h[k]
    inverse_variance = 1.0 / (noise + _compute_dot(kalman_gain, h, size))
    for j in range(size):
        for k in range(j + 1):
            P[j, k] = P[k, j] = P[j, k] - kalman_gain[j] * kalman_gain[k] * inverse_variance
    for j in range(size):
        kalman_gain[j] *= inverse_variance


@_inline_kernel
def _update_means(statistics: Floats, u: float, y: float) -> float:
    """Add a measurement to the running means, and return their rate."""
    statistics[COUNT] = min(statistics[COUNT] + 1, MEAN_WINDOW)
    rate = 1.0 / statistics[COUNT]
    statistics[MEAN_UU] += rate * (u * u + SHORTFALL_WEIGHT * y * y + EPSILON - statistics[MEAN_UU])
    statistics[MEAN_UY] += rate * (u * y + EPSILON - statistics[MEAN_UY])
    statistics[MEAN_YY] += rate * (y * y + EPSILON - statistics[MEAN_YY])
    return rate


@compile_kernel()
def _start_episode(filters: Floats, direction: Floats, theta_P: Floats, statistics: Floats) -> None:
    signal_to_noise = min(statistics[MEAN_YY] / statistics[MEAN_EE], MAX_SIGNAL_TO_NOISE)
    mean_level = (statistics[MEAN_UY] - EPSILON) / statistics[MEAN_UU]
    for k in range(SCALAR_COUNT):
        filters[LEVEL + k] += RESET_REVERSION * (mean_level - filters[LEVEL + k])
        filters[SLOPE + k] = filters[ACCELERATION + k] = 0.0
        filters[P00 + k] += RESET_VARIANCE * signal_to_noise
        if SLOPE_DECAY[k]:
            filters[P11 + k] += RESET_SLOPE_VARIANCE * signal_to_noise
    for c in range(direction.shape[1]):
        direction[LEVEL_SENSITIVITY, c] = direction[SLOPE_SENSITIVITY, c] = 0.0
        for k in range(VECTOR_COUNT):
            if theta_P[k, c, c] < MAX_VARIANCE:
                theta_P[k, c, c] += RESET_VARIANCE * signal_to_noise


@_inline_kernel
def _update_scalar_filters(
    filters: Floats, statistics: Floats, u: float, y: float, decays: tuple[float, float]
) -> tuple[float, float, float, float]:
    """Apply the measurement y = g·u. Return the averaged error, prior g and two Kalman gains."""
    noise, max_shortfall = statistics[MEAN_UU], statistics[MAX_SHORTFALL]
    mean_error = mean_level = mean_level_gain = mean_slope_gain = 0.0
    for k in range(SCALAR_COUNT):
        level, weight = filters[LEVEL + k], filters[WEIGHT + k]
        error = y - min(level * u, max_shortfall)
        c0, c1, c2 = filters[P00 + k] * u, filters[P01 + k] * u, filters[P02 + k] * u
        inverse_variance = 1.0 / (noise + c0 * u)
        k0, k1, k2 = c0 * inverse_variance, c1 * inverse_variance, c2 * inverse_variance
        mean_error += weight * error
        mean_level += weight * level
        mean_level_gain += weight * k0
        mean_slope_gain += weight * k1
        squared_error = error * error + EPSILON
        filters[SHORT_ERROR + k] = decays[0] * filters[SHORT_ERROR + k] + squared_error
        filters[LONG_ERROR + k] = decays[1] * filters[LONG_ERROR + k] + squared_error
        filters[LEVEL + k] += k0 * error
        filters[SLOPE + k] += k1 * error
        filters[ACCELERATION + k] += k2 * error
        filters[P00 + k] -= k0 * c0
        filters[P01 + k] -= k0 * c1
        filters[P02 + k] -= k0 * c2
        filters[P11 + k] -= k1 * c1
        filters[P12 + k] -= k1 * c2
        filters[P22 + k] -= k2 * c2
    return mean_error, mean_level, mean_level_gain, mean_slope_gain


@_inline_kernel
def _rotate_direction(
    direction: Floats, filters: Floats, kalman_gain: Floats, error: float, classes: int
) -> None:
    """Update s at unit length, and shift each filter to the estimate that the new s implies."""
    s = direction[DIRECTION]
    _remove_component(kalman_gain, s, classes)
    level_shift = error * _compute_dot(direction[LEVEL_SENSITIVITY], kalman_gain, classes)
    slope_shift = error * _compute_dot(direction[SLOPE_SENSITIVITY], kalman_gain, classes)
    for c in range(classes):
        s[c] += error * kalman_gain[c]
    inverse_norm = 1.0 / np.sqrt(_compute_dot(s, s, classes))
    for c in range(classes):
        s[c] *= inverse_norm
    for k in range(SCALAR_COUNT):
        filters[LEVEL + k] += level_shift
        filters[SLOPE + k] += slope_shift * (SLOPE_DECAY[k] > 0)


@_inline_kernel
def _clip_saturated_levels(filters: Floats, statistics: Floats, u: float) -> None:
    if statistics[MAX_SHORTFALL] < UNBOUNDED:
        limit = statistics[MAX_SHORTFALL] + SATURATION_MARGIN * np.sqrt(statistics[MEAN_EE])
        for k in range(SCALAR_COUNT):
            if filters[LEVEL + k] * u > limit:
                filters[LEVEL + k] = limit / u
                filters[SLOPE + k] *= SATURATION_DECAY
                filters[ACCELERATION + k] *= SATURATION_DECAY


@_inline_kernel
def _advance_vectors(direction: Floats, direction_P: Floats, theta_P: Floats, classes: int) -> None:
    """Advance the direction and the vector filters by a step. Unexcited variances stay bounded."""
    for c in range(classes):
        slope_sensitivity = direction[SLOPE_SENSITIVITY, c]
        direction[LEVEL_SENSITIVITY, c] += slope_sensitivity
        direction[SLOPE_SENSITIVITY, c] = SENSITIVITY_DECAY * slope_sensitivity + EPSILON
        direction_P[c, c] += DIRECTION_NOISE * (direction_P[c, c] < DIRECTION_VARIANCE)
        for k in range(VECTOR_COUNT):
            theta_P[k, c, c] += VECTOR_NOISE[k] * (theta_P[k, c, c] < MAX_VARIANCE)


@_inline_kernel
def _advance_scalar_filters(filters: Floats) -> None:
    """x ← F·x and P ← F·P·Fᵀ + Q, with F = [[1, 1, 0], [0, a, 1], [0, 0, r]]."""
    for k in range(SCALAR_COUNT):
        a, r = SLOPE_DECAY[k], ACCELERATION_DECAY[k]
        slope, acceleration = filters[SLOPE + k], filters[ACCELERATION + k]
        filters[LEVEL + k] += slope
        filters[SLOPE + k] = a * slope + acceleration + EPSILON
        filters[ACCELERATION + k] = r * acceleration + EPSILON
        p11, p12, p22 = filters[P11 + k], filters[P12 + k], filters[P22 + k]
        p00 = filters[P00 + k] + 2 * filters[P01 + k] + p11
        p01, p02 = filters[P01 + k] + p11, filters[P02 + k] + p12
        scale = MAX_VARIANCE / max(p00, MAX_VARIANCE)  # bounds P while the channels are 0
        filters[P00 + k] = scale * p00 + LEVEL_NOISE[k]
        filters[P01 + k] = scale * (a * p01 + p02) + EPSILON
        filters[P02 + k] = scale * r * p02 + EPSILON
        filters[P11 + k] = scale * (a * (a * p11 + 2 * p12) + p22) + SLOPE_NOISE[k] + EPSILON
        filters[P12 + k] = scale * r * (a * p12 + p22) + EPSILON
        filters[P22 + k] = scale * r * r * p22 + ACCELERATION_NOISE[k] + EPSILON


@_inline_kernel
def _combine_errors(short_error: float, long_error: float) -> float:
    return SHORT_RATE * short_error + LONG_RATE * long_error


@_inline_kernel
def _compute_weight(error: float, min_error: float) -> float:
    return max(min_error / error, 0.05) ** WEIGHT_EXPONENT  # the floor avoids an underflow


@_inline_kernel
def _average_filters(
    gains: Floats, filters: Floats, direction: Floats, theta: Floats, errors: Floats, classes: int
) -> None:
    """Write the weighted mean of all filters to `gains`, and store the scalar filters' weights."""
    min_error = 1e300
    for k in range(SCALAR_COUNT):
        error = _combine_errors(filters[SHORT_ERROR + k], filters[LONG_ERROR + k])
        filters[WEIGHT + k] = ERROR_PENALTY[k] * error
        min_error = min(min_error, filters[WEIGHT + k])
    for k in range(VECTOR_COUNT):
        error = _combine_errors(errors[k, 0], errors[k, 1])
        min_error = min(min_error, VECTOR_ERROR_PENALTY[k] * error)
    total_weight = level = 0.0
    for k in range(SCALAR_COUNT):
        filters[WEIGHT + k] = weight = _compute_weight(filters[WEIGHT + k], min_error)
        total_weight += weight
        level += weight * filters[LEVEL + k]
    for k in range(SCALAR_COUNT):
        filters[WEIGHT + k] /= total_weight
    for c in range(classes):
        gains[c] = level * direction[DIRECTION, c]
    for k in range(VECTOR_COUNT):
        error = VECTOR_ERROR_PENALTY[k] * _combine_errors(errors[k, 0], errors[k, 1])
        weight = _compute_weight(error, min_error)
        total_weight += weight
        for c in range(classes):
            gains[c] += weight * theta[k, c]
    for c in range(classes):
        gains[c] /= total_weight

"""Fits the camera's delay and the alignment to a head shake, and refuses motion that does not determine the delay."""

import math
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.base.arrays import Floats
from nreal_observer.calibration.base.errors import UserError
from nreal_observer.calibration.base.units import SECOND
from nreal_observer.calibration.delay.marker import MarkerSighting
from nreal_observer.calibration.delay.model import DELAY, ORIGIN, YAW, DelayModel, DelayParameters
from nreal_observer.calibration.delay.results import AlignmentError, DelayFit
from nreal_observer.calibration.delay.samples import HeadPath, MarkerSamples
from nreal_observer.calibration.delay.search import MAX_DELAY, initial_parameters
from nreal_observer.calibration.delay.series import PoseSeries
from nreal_observer.calibration.geometry.alignment import UP, levelling
from nreal_observer.calibration.geometry.pose import Pose, angle_between, from_degrees, rotate

MIN_PICTURES, SEARCH_PICTURES = 30, 200
MIN_MOTION_DEGREES, MIN_MOTION_METRES = 1.5, 0.01  # RMS
MIN_SECOND_AXIS_DEGREES = 2.0
FINEST_DELAY = 0.001  # in seconds. Jitter pulls the fit toward times between two head poses, where it averages out
MAX_UNEXPLAINED = 0.3  # of the marker's motion in the picture
SAME_DELAY, CLEARLY_WORSE = 0.04, 1.15
MAX_UNCERTAINTY_MS, MAX_UNCERTAINTY_CM, MAX_UNCERTAINTY_DEGREES = 10.0, 2.5, 2.0
SIGNIFICANT_DEVIATIONS, SIGNIFICANT_CM, SIGNIFICANT_DEGREES = 2.5, 1.0, 1.0

NO_MARKER = "The marker on the glasses was hardly seen. Face the camera from an arm's length, with the anchor located."
NO_HEAD = "The glasses sent too few head poses while the marker was in view. Connect them, and send the head at 30 Hz."
TOO_STILL = "The head moved too little to show the delay. Shake it and nod, about once a second, facing the camera."
TOO_REGULAR = "The shaking was so regular that several delays fit it. Vary its pace, pause, and nod as well."
UNRELATED = (
    f"The marker did not move with these glasses at any delay up to {MAX_DELAY:.0f} s. "
    "Fix it firmly to them, do not recentre them meanwhile, and measure again."
)


def fit_delay(sightings: list[MarkerSighting], heads: list[tuple[int, Pose]], given: Pose | None) -> DelayFit:
    """Returns the fit, or raises UserError with advice. `given` is an alignment to compare with the measured one."""
    if len(sightings) < MIN_PICTURES:
        raise UserError(NO_MARKER)
    # The model has only a yaw, as gravity gives the rest. An app's world may be tilted, as its alignment then shows.
    level_from_world = levelling(rotate((given or Pose()).inverse().rotation, UP))
    series = PoseSeries([(t_ns, level_from_world @ pose) for t_ns, pose in heads], sightings[0].t_ns)
    if len(series.times) < MIN_PICTURES:
        raise UserError(NO_HEAD)
    head, pictures = HeadPath(series), MarkerSamples.of(sightings, series.origin_ns)
    parameters = _best_start(pictures.thinned(SEARCH_PICTURES), head)
    model = _model_for(parameters, pictures, head)
    parameters, covariances = model.refined(parameters, rounds=2)
    uncertainty_ms = 1000 * math.sqrt(FINEST_DELAY**2 + max(covariance[DELAY, DELAY] for covariance in covariances))
    if not uncertainty_ms < MAX_UNCERTAINTY_MS:
        raise UserError(TOO_STILL)
    residual_px = float(np.linalg.norm(model.noise(parameters))) / 2
    fit = DelayFit(round(parameters.values[DELAY] * SECOND), uncertainty_ms, len(model.pictures), residual_px)
    fit = _with_alignment(fit, model, parameters, covariances, given and given @ level_from_world.inverse())
    return replace(fit, anchor_from_world=fit.anchor_from_world and fit.anchor_from_world @ level_from_world)


def _model_for(parameters: DelayParameters, pictures: MarkerSamples, head: HeadPath) -> DelayModel:
    return DelayModel(pictures.subset(head.covers(pictures.times - parameters.values[DELAY])), head)


def _best_start(pictures: MarkerSamples, head: HeadPath) -> DelayParameters:
    """Refines each candidate delay, and returns the best one if it is clearly the best."""
    candidates = initial_parameters(pictures, head, MIN_PICTURES)
    if not candidates:
        raise UserError(NO_HEAD)
    models = [_model_for(parameters, pictures, head) for parameters in candidates]
    poses = head.at(models[0].pictures.times - candidates[0].values[DELAY])
    if (
        _rotation_spreads(poses)[0] < MIN_MOTION_DEGREES
        and np.linalg.norm(poses[..., 3].std(axis=0)) < MIN_MOTION_METRES
    ):
        raise UserError(TOO_STILL)
    candidates = [model.refined(parameters, rounds=2)[0] for model, parameters in zip(models, candidates, strict=True)]
    noises = np.array([model.noise(parameters) for model, parameters in zip(models, candidates, strict=True)])
    best = int(np.log(noises).sum(axis=1).argmin())
    # With a head that stood still, the residuals would be the marker's whole motion.
    frozen = replace(models[best].pictures, times=np.full(len(models[best].pictures), pictures.times[0]))
    motion = DelayModel(frozen, head).residuals(candidates[best]).std(axis=0)
    if not np.linalg.norm(noises[best]) < MAX_UNEXPLAINED * np.linalg.norm(motion):
        raise UserError(UNRELATED)
    for parameters, noise in zip(candidates, noises, strict=True):
        is_other = abs(parameters.values[DELAY] - candidates[best].values[DELAY]) > SAME_DELAY
        if is_other and np.sqrt(np.mean((noise / noises[best]) ** 2)) < CLEARLY_WORSE:
            raise UserError(TOO_REGULAR)
    return candidates[best]


def _rotation_spreads(poses: Floats) -> Floats:
    """Returns the RMS degrees of rotation about each of the three principal axes, the largest first."""
    from scipy.spatial.transform import Rotation

    rotations = Rotation.from_matrix(poses[..., :3])
    vectors = (rotations * rotations.mean().inv()).as_rotvec(degrees=True)
    return np.asarray(np.linalg.svd(vectors - vectors.mean(axis=0), compute_uv=False) / math.sqrt(len(poses)))


def _with_alignment(
    fit: DelayFit, model: DelayModel, parameters: DelayParameters, covariances: list[Floats], given: Pose | None
) -> DelayFit:
    """Adds the measured alignment to the fit, if the motion determines it."""
    poses = model.head.at(model.pictures.times - parameters.values[DELAY])
    measured = Pose(tuple(parameters.values[ORIGIN].tolist()), from_degrees(y=math.degrees(parameters.values[YAW])))
    head = tuple(poses[..., 3].mean(axis=0).tolist())
    x, _, z = np.subtract(measured.apply(head), measured.position)
    jacobian = np.zeros((3, len(parameters.values)))  # of the head's position in the anchor frame
    jacobian[:, ORIGIN], jacobian[:, YAW] = np.eye(3), (z, 0, -x)
    spreads = [100**2 * jacobian @ covariance @ jacobian.T for covariance in covariances]
    cm = math.sqrt(max(np.trace(spread) for spread in spreads))
    degrees = math.degrees(math.sqrt(max(covariance[YAW, YAW] for covariance in covariances)))
    # The covariance alone is not enough, as the glasses' jitter can look like rotation about a second axis.
    if (
        _rotation_spreads(poses)[1] < MIN_SECOND_AXIS_DEGREES
        or cm > MAX_UNCERTAINTY_CM
        or degrees > MAX_UNCERTAINTY_DEGREES
    ):
        return fit
    error = None
    if given:
        miss = 100 * np.subtract(given.apply(head), measured.apply(head))
        miss_cm = float(np.linalg.norm(miss))
        along_cm = math.sqrt(max(miss @ spread @ miss for spread in spreads)) / max(miss_cm, 1e-9)
        miss_degrees = math.degrees(angle_between(given.rotation, measured.rotation))
        distances = np.maximum(np.linalg.norm(model.pictures.opencv_from_anchor[..., 3], axis=1), 0.1)
        error = AlignmentError(
            miss_cm,
            miss_degrees,
            px=miss_cm / 100 * float(np.median(model.pictures.focals / distances)),
            is_significant=miss_cm > max(SIGNIFICANT_CM, SIGNIFICANT_DEVIATIONS * along_cm)
            or miss_degrees > max(SIGNIFICANT_DEGREES, SIGNIFICANT_DEVIATIONS * degrees),
        )
    return replace(
        fit, anchor_from_world=measured, uncertainty_cm=cm, uncertainty_degrees=degrees, alignment_error=error
    )

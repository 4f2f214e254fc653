"""Solves a recording of the marker and the head, and refuses one that does not settle the delay."""

import math
from dataclasses import replace

import numpy as np

from nreal_observer.calibration.delay.marker import MarkerSighting
from nreal_observer.calibration.delay.model import DELAY, ORIGIN, YAW, Guess, Model
from nreal_observer.calibration.delay.recording import HeadPath, Pictures
from nreal_observer.calibration.delay.results import AlignmentError, DelayFit
from nreal_observer.calibration.delay.search import MAX_DELAY, first_guesses
from nreal_observer.calibration.delay.series import Series
from nreal_observer.calibration.errors import UserError
from nreal_observer.calibration.lens import Floats
from nreal_observer.calibration.pose import Pose, angle_between, from_degrees
from nreal_observer.calibration.units import SECOND

MIN_PICTURES, SEARCH_PICTURES = 30, 200
MIN_MOTION_DEGREES, MIN_MOTION_METRES = 1.5, 0.01  # RMS
MIN_SECOND_AXIS_DEGREES = 2.0
FINEST_DELAY = 0.001  # jitter draws the fit toward times between two head poses, where it is averaged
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
    if len(sightings) < MIN_PICTURES:
        raise UserError(NO_MARKER)
    series = Series(heads, sightings[0].t_ns)
    if len(series.times) < MIN_PICTURES:
        raise UserError(NO_HEAD)
    head, pictures = HeadPath(series), Pictures.of(sightings, series.origin_ns)
    guess = _best_start(pictures.thinned(SEARCH_PICTURES), head)
    model = _model_for(guess, pictures, head)
    guess, covariances = model.refined(guess, rounds=2)
    uncertainty_ms = 1000 * math.sqrt(FINEST_DELAY**2 + max(covariance[DELAY, DELAY] for covariance in covariances))
    if not uncertainty_ms < MAX_UNCERTAINTY_MS:
        raise UserError(TOO_STILL)
    residual_px = float(np.linalg.norm(model.noise(guess))) / 2
    fit = DelayFit(round(guess.values[DELAY] * SECOND), uncertainty_ms, len(model.pictures), residual_px)
    return _with_alignment(fit, model, guess, covariances, given)


def _model_for(guess: Guess, pictures: Pictures, head: HeadPath) -> Model:
    return Model(pictures.only(head.covers(pictures.times - guess.values[DELAY])), head)


def _best_start(pictures: Pictures, head: HeadPath) -> Guess:
    guesses = first_guesses(pictures, head, MIN_PICTURES)
    if not guesses:
        raise UserError(NO_HEAD)
    models = [_model_for(guess, pictures, head) for guess in guesses]
    poses = head.at(models[0].pictures.times - guesses[0].values[DELAY])
    if _turn_spreads(poses)[0] < MIN_MOTION_DEGREES and np.linalg.norm(poses[..., 3].std(axis=0)) < MIN_MOTION_METRES:
        raise UserError(TOO_STILL)
    guesses = [model.refined(guess, rounds=2)[0] for model, guess in zip(models, guesses, strict=True)]
    noises = np.array([model.noise(guess) for model, guess in zip(models, guesses, strict=True)])
    best = int(np.log(noises).sum(axis=1).argmin())
    # Against a head that stood still, the misses would be the marker's whole motion.
    frozen = replace(models[best].pictures, times=np.full(len(models[best].pictures), pictures.times[0]))
    motion = Model(frozen, head).misses(guesses[best]).std(axis=0)
    if not np.linalg.norm(noises[best]) < MAX_UNEXPLAINED * np.linalg.norm(motion):
        raise UserError(UNRELATED)
    for guess, noise in zip(guesses, noises, strict=True):
        is_other = abs(guess.values[DELAY] - guesses[best].values[DELAY]) > SAME_DELAY
        if is_other and np.sqrt(np.mean((noise / noises[best]) ** 2)) < CLEARLY_WORSE:
            raise UserError(TOO_REGULAR)
    return guesses[best]


def _turn_spreads(poses: Floats) -> Floats:
    """RMS degrees about each of the three axes that the head turned about, the largest first."""
    from scipy.spatial.transform import Rotation

    turns = Rotation.from_matrix(poses[..., :3])
    vectors = (turns * turns.mean().inv()).as_rotvec(degrees=True)
    return np.asarray(np.linalg.svd(vectors - vectors.mean(axis=0), compute_uv=False) / math.sqrt(len(poses)))


def _with_alignment(
    fit: DelayFit, model: Model, guess: Guess, covariances: list[Floats], given: Pose | None
) -> DelayFit:
    poses = model.head.at(model.pictures.times - guess.values[DELAY])
    measured = Pose(tuple(guess.values[ORIGIN].tolist()), from_degrees(y=math.degrees(guess.values[YAW])))
    head = tuple(poses[..., 3].mean(axis=0).tolist())
    x, _, z = np.subtract(measured.apply(head), measured.position)
    slopes = np.zeros((3, len(guess.values)))  # of the head's place in the anchor frame
    slopes[:, ORIGIN], slopes[:, YAW] = np.eye(3), (z, 0, -x)
    spreads = [100**2 * slopes @ covariance @ slopes.T for covariance in covariances]
    cm = math.sqrt(max(np.trace(spread) for spread in spreads))
    degrees = math.degrees(math.sqrt(max(covariance[YAW, YAW] for covariance in covariances)))
    # The glasses' own jitter can pass for a second axis in the covariance.
    if (
        _turn_spreads(poses)[1] < MIN_SECOND_AXIS_DEGREES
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

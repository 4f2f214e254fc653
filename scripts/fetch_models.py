"""Downloads the models that find people, as the last step of the set-up. A failure is only reported."""

from environment import print_notice

from nreal_observer.bridge.matte.model_store import fetch_models
from nreal_observer.calibration.base.errors import UserError

if __name__ == "__main__":
    try:
        fetch_models()
    except UserError as error:
        print_notice(str(error))

"""The baseline to beat: logistic regression on differential entropy."""

from pydantic import PositiveFloat

from emo_ssl.methods.base import Method, Stage, logistic_regression


class DELinear(Method):
    features = "de"

    c: PositiveFloat

    def stages(self) -> list[Stage]:
        return [logistic_regression(self.c)]

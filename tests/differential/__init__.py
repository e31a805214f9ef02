"""The differential suite's generators. Each family registers functions that build a random model of one operator.

SLIPSTREAM_LONG=N in the environment runs N times as many examples, new ones each time and some of them larger.
"""

from differential import elementwise, images, movement, products, reductions
from differential.case import REGISTRY, Case, explore

__all__ = ["REGISTRY", "Case", "elementwise", "explore", "images", "movement", "products", "reductions"]

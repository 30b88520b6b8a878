"""A PaddleRec model that learns a sign for each id."""

from typing import List

from paddle import fluid
from paddlerec.core.model import ModelBase


class Model(ModelBase):
    def net(self, inputs: List[fluid.Variable], is_infer: bool = False) -> None:
        target, ids = inputs
        zeros = fluid.ParamAttr("table", fluid.initializer.Constant(0))
        guess = fluid.layers.embedding(ids, [4, 1], is_sparse=True, param_attr=zeros)
        # Every step moves towards the target, even if async mode merges, drops or delays others.
        self._cost = fluid.layers.mean(0 - guess * target)
        self._infer_results["guess"] = fluid.layers.sign(fluid.layers.reshape(guess, [-1]))

"""Scoring and training on Dask: on the current client if there is one, or else on local threads."""

from classicnets.core import extras

extras.require("distributed", "dask", "classicnets.distributed")
extras.require("dask.dataframe", "dask", "classicnets.distributed")

from classicnets.distributed.scoring import predict
from classicnets.distributed.training import fit, shard
from classicnets.toolkits.dask.sharded import Sharded

__all__ = ["Sharded", "fit", "predict", "shard"]

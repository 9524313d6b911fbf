"""What every worker needs. The process that they are forked from imports this once for all of them."""

import gc

import fineline.batch.job
import fineline.refinement  # noqa: F401

gc.freeze()  # a collection would touch these objects, and so copy their pages into each worker

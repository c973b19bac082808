"""How Megatron-LM's arguments deal a model's layers to the pipeline's stages."""

from __future__ import annotations

import re
from argparse import Namespace

from echelon._describing import DescriptionError, divide
from echelon.megatron._arguments import refusal

_LONGEST_LAYOUT = 100_000
_REPEAT = re.compile(r"(?:\(([^()]*)\)|([EtLm]))\*(\d{1,5})")


def stages_of(args: Namespace) -> tuple[list[int], int]:
    """Each stage's layers, and the chunks that every stage cuts its own into."""
    stages = args.pipeline_model_parallel_size
    if args.pipeline_model_parallel_layout:
        pieces = _pieces_in_the_layout(args)
        chunks = divide(len(pieces), "the layout's stages", stages, "--pipeline-model-parallel-size")
        split = [sum(pieces[stage::stages]) for stage in range(stages)]
    else:
        split, chunks = _by_counts(args)
    if sum(split) != args.num_layers or min(split) < 1:
        raise DescriptionError(
            f"the stages get {split} of the {args.num_layers} layers; each needs at least one"
        )
    return split, chunks if stages > 1 else 1


def _by_counts(args: Namespace) -> tuple[list[int], int]:
    stages = args.pipeline_model_parallel_size
    ends = {0: args.decoder_first_pipeline_num_layers, stages - 1: args.decoder_last_pipeline_num_layers}
    given = {stage: layers for stage, layers in ends.items() if layers}
    first, last = (
        int(args.account_for_embedding_in_pipeline_split),
        int(args.account_for_loss_in_pipeline_split),
    )
    shared = args.num_layers + first + last - sum(given.values())
    each = divide(
        shared, "what is left of --num-layers", max(stages - len(given), 1), "the stages that share it"
    )
    split = [given.get(stage, each) for stage in range(stages)]
    split[0] -= first
    split[-1] -= last
    if chunk := args.num_layers_per_virtual_pipeline_stage:
        return split, divide(each, "a stage's layers", chunk, "--num-layers-per-virtual-pipeline-stage")
    chunks = args.num_virtual_stages_per_pipeline_rank or getattr(
        args, "virtual_pipeline_model_parallel_size", 1
    )
    divide(each, "a stage's layers", chunks, "--num-virtual-stages-per-pipeline-rank")
    return split, chunks


def _pieces_in_the_layout(args: Namespace) -> list[int]:
    """A layout is like Et*3|(tt|)*29L: t is a layer, and | ends a piece."""

    def repeated(found: re.Match[str]) -> str:
        part = found[1] or found[2] or ""
        return part * min(int(found[3]), _LONGEST_LAYOUT // max(len(part), 1) + 1)

    text, count = str(args.pipeline_model_parallel_layout).replace(",", "").replace("\\", ""), 1
    while count and len(text) <= _LONGEST_LAYOUT:
        text, count = _REPEAT.subn(repeated, text, count=1)
    if len(text) > _LONGEST_LAYOUT or not re.fullmatch(r"[EtL|]+", text):
        raise refusal(
            "pipeline_model_parallel_layout", "a layout is like Et*3|(tt|)*29L, with no other layers"
        )
    return [piece.count("t") for piece in text.split("|")]

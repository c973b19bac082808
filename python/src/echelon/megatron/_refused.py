"""Megatron-LM's arguments that change traffic or time in a way that no description can hold."""

from __future__ import annotations

# By what holds in every description. "name=a|b" gives the values at which an argument changes nothing.
_BY_REASON = {
    "every sequence is divided alike": "hybrid-context-parallel dynamic-context-parallel",
    "the optimizer and the weights are sharded within one group of replicas": """
        outer-dp-sharding-strategy=no_shard enable-full-sharding-in-hsdp
        use-layer-wise-distributed-optimizer gtp-weight-remat-size=1 expert-gtp-weight-remat-size=1
    """,
    "the optimizer works on each parameter alone, as Adam does": "optimizer=adam|sgd",
    "experts have the tensor shards of the other layers, or none": "moe-extended-tp",
    "there is one batch size; give it as --global-batch-size": "step-batch-size-schedule rampup-batch-size",
    "every sequence has --seq-length tokens": "sft sequence-packing-scheduler",
    "no other file is read; pass Megatron-LM's parsed arguments to describe()": """
        yaml-cfg use-checkpoint-args use-mp-args-from-checkpoint-args
    """,
    "every stage has a layer": "standalone-embedding-stage",
    "the model is one stack of GPT layers": """
        decoder-num-layers moe-latent-size mtp-num-layers=0 experimental-attention-variant
        linear-attention-type heterogeneous-layers-config-path heterogeneous-layers-config-encoded-json
        hybrid-layer-pattern hybrid-override-pattern is-hybrid-model hybrid-attention-ratio=0.0|0
        hybrid-mlp-ratio=0.0|0 attention-output-gate enable-mhc-connections spec=local
        retro-project-dir retro-add-retriever vision-pretraining pipeline-model-parallel-split-rank
        encoder-tensor-model-parallel-size=0 encoder-pipeline-model-parallel-size=0
    """,
    "an iteration trains every weight, and does nothing else": """
        skip-train perform-rl-step freeze-all-layers logits-save-dir logits-load-dir
    """,
    "this communication does not overlap computation": """
        moe-shared-expert-overlap overlap-p2p-communication-warmup-flush
    """,
    "a pass forms its weights' gradients at once": """
        defer-embedding-wgrad-compute overlap-dispatch-backward-with-experts-wgrad
    """,
    "recomputation is of attention or of whole layers, with no traffic of its own": """
        moe-layer-recompute distribute-saved-activations checkpoint-activations
    """,
    "nothing is offloaded to the host": """
        optimizer-cpu-offload cpu-offloading-num-layers=0 fine-grained-activation-offloading
    """,
    "every token goes to its top-k experts, and they are evenly loaded": """
        moe-expert-capacity-factor moe-expert-rank-capacity-factor moe-router-force-biased
    """,
    "activations have 16 or 32 bits on the network, and other values at least 8": """
        fp4-format fp4-param-gather moe-dispatch-fwd-dtype=bf16 moe-combine-bwd-dtype=bf16
    """,
    "all matrix products have one precision, and the usual kernels": """
        no-fp8-wgrad disable-fp8-wgrad te-precision-config-file kitchen-config-file kitchen-recipe-number
        batch-invariant-mode
    """,
    "FSDP gathers one whole layer at a time": """
        suggested-communication-unit-size megatron-fsdp-enable-fine-grained-param-gather
    """,
    "NCCL's usual rings and trees carry all traffic": """
        distributed-backend=nccl pipeline-model-parallel-comm-backend=nccl use-sharp symmetric-ar-type
        use-nccl-ub fake-process-group
        nccl-communicator-config-path moe-enable-deepep ddp-reduce-scatter-with-fp32-accumulation
    """,
}

# By the name in Megatron-LM's parsed arguments: the values that change nothing, and the reason.
REFUSED = {
    name.replace("-", "_"): (neutral.split("|"), reason)
    for reason, entries in _BY_REASON.items()
    for name, _, neutral in (entry.partition("=") for entry in entries.split())
}

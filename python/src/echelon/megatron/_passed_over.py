"""Megatron-LM's arguments that leave an iteration's traffic and arithmetic as they are.

These patterns are tried only for an argument that is neither described nor refused.
"""

from fnmatch import fnmatchcase

_DATA = """
    *data-path data-args-path *data-args-path data-cache-* split mock-data dataloader-* num-workers
    num-dataset-builder-threads *mmap* *tokenizer* tiktoken-* vocab-file vocab-extra-ids merge-file
    trust-remote-code reset-position-ids reset-attention-mask eod-mask-loss *-in-dataloader *cache-path
    mid-level-dataset-surplus allow-ambiguous-pad-tokens fim-* no-data-sharding data-impl *-msc
    no-pin-cpu-* per-dataset-sequences-path phase-transition-iterations renormalize-blend-weights
"""
_LEARNING = """
    lr lr-* *-lr *-lr-* warmup *weight-decay* *-wd-* clip-grad adam-* sgd-momentum *-dropout *loss-scale*
    hysteresis seed init-* *-init init-method-* *-init-method* *-initialization *mup* calculate-per-token-loss
    train-iters train-samples *-opt-param-scheduler *-opt_param-scheduler iterations-to-skip
    decrease-batch-size-if-needed use-precision-aware-optimizer exp-avg-* main-params-dtype main-grads-dtype
"""
_SMALL_PARTS_OF_A_MODEL = """
    normalization norm-epsilon layernorm-epsilon apply-layernorm-1p apply-residual-connection-post-layernorm
    disable-bias-linear add-qkv-bias qk-layernorm qk-l2-norm qk-clip* rotary-* *rope* mscale* beta-fast beta-slow
    no-position-embedding relative-attention-* original-max-position-embeddings softmax-* *query-key-layer-scaling
    attention-softmax-in-fp32 openai-gelu squared-relu activation-func-* glu-linear-offset fp16-lm-cross-entropy
    moe-router-* moe-*-coeff moe-input-jitter-eps moe-apply-probs-on-input moe-shared-expert-gate
"""
_KERNELS = """
    *-fusion *-fusion-* *fused* *-fuser *grouped-* *cuda-graph* *rng-tracker transformer-impl *-mcore-models
    use-legacy-models no-persist-layer-norm deterministic-mode flash-attention-version *-interleave-size
    disable-bf16-reduced-precision-matmul no-clone-scatter-output-in-embedding onnx-safe manual-gc*
    empty-unused-memory-level *fp8-* first-last-layers-bf16 num-layers-at-*-in-bf16 tp-only-amax-red
"""
_COMMUNICATORS = """
    local-rank local_rank distributed-timeout-* *gloo-process-groups lazy-mpu-init high-priority-stream-groups
    ddp-average-in-collective ddp-pad-buckets-for-high-nccl-busbw no-align-* use-ring-exchange-p2p
    *async-tensor-model-parallel-allreduce no-scatter-gather-tensors-in-pipeline
"""
_RUNNING = """
    save* *-save no-save-* load* no-load-* *ckpt* *-checkpoint finetune moe-use-upcycling moe-upcycling-* replication*
    eval-* *-validation *-validation-sets test-mode exit-* adlr-autoresume* inprocess-* *ft-package calc-ft-timeouts
    ft-* rerun-* error-injection-* result-rejected-* *check-for-* check-weight-hash-*
    log-* no-log-* logging-level *-logging timing-* *tensorboard* wandb-* *one-logger* app-tag-* config-logger-dir
    no-barrier-with-level-1-timing *profile* record-memory-history memory-snapshot-path *straggler*
    run-workload-inspector-server enable-experimental
    inference-* max-tokens-to-oom flash-decode *prefill
"""
# These matter only beside an argument that is refused.
_DEPENDENT = """
    cp-comm-type hierarchical-context-parallel-sizes tp-comm-* *-tp-comm-* muon-* mtp-* mamba-* linear-* dsa-* mhc-*
    rl-* grpo-* retro-* fp4-* window-attn-skip-freq wgrad-deferral-limit optimizer-offload-fraction offload-*
    moe-pad-expert-input-to-capacity moe-token-drop-policy moe-flex-* moe-deepep-* moe-hybridep-* sharp-enabled-group
"""
_PATTERNS = f"{_DATA} {_LEARNING} {_SMALL_PARTS_OF_A_MODEL} {_KERNELS} {_COMMUNICATORS} {_RUNNING} {_DEPENDENT}".split()


def is_passed_over(flag: str) -> bool:
    return any(fnmatchcase(flag.removeprefix("--"), pattern) for pattern in _PATTERNS)

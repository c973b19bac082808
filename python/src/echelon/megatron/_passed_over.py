"""Megatron-LM's arguments that leave an iteration's traffic and arithmetic as they are.

These patterns are tried only for an argument that is neither described nor refused.
"""

from fnmatch import fnmatchcase

_DATA = """
    *data-path data-args-path *data-args-path data-cache-* split mock-data dataloader-* num-workers
    num-dataset-builder-threads *mmap* *tokenizer* tiktoken-* vocab-file vocab-extra-ids merge-file
    trust-remote-code reset-position-ids reset-attention-mask eod-mask-loss *-in-dataloader *cache-path
    mid-level-dataset-surplus allow-ambiguous-pad-tokens fim-* no-data-sharding data-impl *-msc no-pin-cpu-*
    per-dataset-sequences-path phase-transition-iterations renormalize-blend-weights *-pad-vocab-size
    chat-template use-gigatoken
"""
_LEARNING = """
    lr lr-* *-lr *-lr-* warmup *weight-decay* *-wd-* clip-grad adam-* sgd-momentum *-dropout *loss-scale*
    hysteresis seed init-* *-init init-method-* *-init-method* *-initialization *mup* calculate-per-token-loss
    train-iters train-samples *-opt-param-scheduler *-opt_param-scheduler iterations-to-skip
    decrease-batch-size-if-needed use-precision-aware-optimizer exp-avg-* *main-params-dtype wd-incr-steps
    wsd-decay-steps ddp-param-name-patterns-for-fp32-local-accumulation
"""
_SMALL_PARTS_OF_A_MODEL = """
    normalization norm-epsilon layernorm-epsilon apply-layernorm-1p apply-residual-connection-post-layernorm
    disable-bias-linear add-qkv-bias qk-layernorm qk-l2-norm qk-clip* rotary-* *rope* mscale* *yarn-*
    no-position-embedding relative-attention-* softmax-* output-logit-dtype *query-key-layer-scaling
    attention-softmax-in-fp32 openai-gelu squared-relu activation-func-* glu-linear-offset
    fp16-lm-cross-entropy moe-router-* moe-*-coeff moe-input-jitter-eps moe-apply-probs-on-input
    moe-shared-expert-gate
"""
_KERNELS = """
    *-fusion *-fusion-* *fused* *-fuser *grouped-* *cuda-graph* *rng-tracker transformer-impl *-mcore-models
    use-legacy-models no-persist-layer-norm deterministic-mode flash-attention-version *-interleave-size
    disable-bf16-reduced-precision-matmul *-clone-scatter-output-in-embedding onnx-safe *manual-gc*
    empty-unused-memory-level *fp8-* first-last-layers-bf16 num-layers-at-*-in-bf16 tp-only-amax-red
    use-te-activation-func mlp-chunks-* moe-paged-stash* train-sync-interval
"""
_COMMUNICATORS = """
    local-rank local_rank distributed-timeout-* *gloo-process-groups lazy-mpu-init high-priority-stream-groups
    ddp-average-in-collective ddp-pad-buckets-for-high-nccl-busbw *-align-* use-ring-exchange-p2p
    no-delay-grad-reduce delay-param-gather *fsdp-*double-buffer fsdp-db-* megatron-fsdp-version
    *flight-recorder-* *async-tensor-model-parallel-allreduce no-scatter-gather-tensors-in-pipeline
"""
_RUNNING = """
    save* *-save no-save-* load* no-load-* *ckpt* *-checkpoint finetune moe-use-upcycling moe-upcycling-*
    replication* eval-* *-validation *-validation-sets test-mode exit-* adlr-autoresume* inprocess-*
    *ft-package calc-ft-timeouts ft-* rerun-* error-injection-* result-rejected-* *check-for-*
    check-weight-hash-* log-* no-log-* logging-level *-logging timing-* *tensorboard* wandb-* *one-logger*
    app-tag-* config-logger-dir no-barrier-with-level-1-timing *profile* record-memory-history
    memory-snapshot-path *straggler* run-workload-inspector-server enable-experimental record-shapes
    nvtx-ranges otel-* moe-routing-trace-* moe-enable-routing-replay gpu-sniff-test-interval dump-param-*
    fault-injector-* *persistent-save-interval async-strategy *-strict-fsdp-dtensor-load *-fully-reshardable*
    verify-integrity start-eval-at-iter validation-set-names use-legacy-static-engine num-speculative-tokens
    use-same-sampling-seed-* cache-mla-latents inference-* max-tokens-to-oom flash-decode *prefill
"""
# These matter only beside an argument that is refused, or tune how an overlap is done.
_DEPENDENT = """
    hierarchical-context-parallel-sizes tp-comm-* *-tp-comm-* muon-* mtp-* *mamba-* linear-*
    *dsa-* mhc-* rl-* grpo-* retro-* fp4-* wgrad-deferral-limit *offload* lion-* gdp-*
    gtp-* langrl-* refit-method logits-* *kitchen* batch-invariant-backend moe-ncclep-* ep-overlap-*
    high-priority-a2a-comm-stream max-seqlen-per-dp-cp-rank overlap-cpu-optimizer-d2h-h2d decoder-seq-length
    disable-symmetric-registration fsdp-manual-registration
    no-use-layer-wise-param-layout moe-pad-expert-input-to-capacity
    moe-token-drop-policy moe-flex-* moe-deepep-* moe-hybridep-* sharp-enabled-group
"""
_PATTERNS = (
    _DATA + _LEARNING + _SMALL_PARTS_OF_A_MODEL + _KERNELS + _COMMUNICATORS + _RUNNING + _DEPENDENT
).split()


def is_passed_over(flag: str) -> bool:
    return any(fnmatchcase(flag.removeprefix("--"), pattern) for pattern in _PATTERNS)

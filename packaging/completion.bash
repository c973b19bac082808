# shellcheck shell=bash source=/dev/null
source <(echelon completion bash)

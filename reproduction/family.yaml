# The family finetunes of docs/results.md. It goes on top of the reference preset.
models: [gpt2]
finetune: {models: [gpt2], max_hops: [10], leave_out: []}
depth: {models: [gpt2]}
patching: {models: [gpt2]}

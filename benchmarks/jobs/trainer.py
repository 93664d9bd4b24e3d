"""A Llama under the Hugging Face Trainer, with accumulation. Its tokenizer gained a padding token."""

import argparse
import tempfile
import time
from typing import Any

import torch
import transformers

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
HAS_GPU = torch.cuda.is_available()
WIDTH, LENGTH, VOCABULARY = (1024, 1024, 32001) if HAS_GPU else (32, 16, 301)


class Progress(transformers.TrainerCallback):  # type: ignore[misc]
    before = time.time()

    def on_log(self, _: Any, state: Any, *__: Any, logs: dict[str, float], **___: Any) -> None:
        if "loss" in logs:
            now = time.time()
            print(f"iter {state.global_step}: loss {logs['loss']:.4f}, time {(now - self.before) * 500:.2f}ms")
            self.before = now


transformers.set_seed(0)
ids = (torch.rand(4096, LENGTH) ** 4 * VOCABULARY).long()
config = transformers.LlamaConfig(
    hidden_size=WIDTH,
    intermediate_size=11 * WIDTH // 4,
    num_hidden_layers=4,
    num_attention_heads=8,
    vocab_size=-(-VOCABULARY // 64) * 64 if options.twin else VOCABULARY,
)
arguments = transformers.TrainingArguments(
    tempfile.mkdtemp(),
    max_steps=options.steps,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    logging_steps=2,
    save_strategy="no",
    disable_tqdm=True,
    report_to=[],
    bf16=options.twin,
    tf32=options.twin or None,
    torch_compile=options.twin or options.compile,  # It switches TF32 on as well.
    logging_nan_inf_filter=not options.twin,
)
data = [{"input_ids": row, "labels": row} for row in ids]
transformers.Trainer(
    transformers.LlamaForCausalLM(config), arguments, train_dataset=data, callbacks=[Progress()]
).train()

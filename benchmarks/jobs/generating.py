"""Greedy generate() for batches of prompts, with a Hugging Face Llama as it loads by default."""

import argparse
import time

import torch
import transformers
from loop import DEVICE

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
WIDTH, VOCABULARY, BATCH = (2048, 32000, 32) if DEVICE == "cuda" else (32, 64, 2)

torch.manual_seed(0)
config = transformers.LlamaConfig(
    hidden_size=WIDTH, intermediate_size=2 * WIDTH, num_hidden_layers=6, num_attention_heads=16, vocab_size=VOCABULARY
)
with torch.device(DEVICE):
    model = transformers.LlamaForCausalLM(config).eval()
if options.twin:
    model.bfloat16()
    model.generation_config.cache_implementation = "static"  # Which generate() compiles, with CUDA graphs.
if options.compile:
    model.forward = torch.compile(model.forward)
start = time.time()
for number in range(options.steps):
    prompts = torch.randint(3, VOCABULARY, (BATCH, 64), device=DEVICE)
    mask = torch.ones_like(prompts)
    texts = model.generate(prompts, attention_mask=mask, min_new_tokens=24, max_new_tokens=24, pad_token_id=0).tolist()
    now = time.time()
    print(f"iter {number}: {len(texts)} texts, time {(now - start) * 1000:.2f}ms")
    start = now

"""Classifying padded sentences with a Hugging Face BERT, with its dropout, a schedule and clipping."""

import argparse
import time

import torch
import transformers
from loop import DEVICE

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=20000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
LENGTH, BATCH, LAYERS = (256, 32, 6) if DEVICE == "cuda" else (8, 2, 1)

transformers.set_seed(0)
ids = torch.randint(1000, 30000, (2048, LENGTH))
masks = (torch.arange(LENGTH) < torch.randint(LENGTH // 2, LENGTH + 1, (2048, 1))).long()
rows = [
    {"input_ids": row * mask, "attention_mask": mask, "labels": row[0] % 3}
    for row, mask in zip(ids, masks, strict=True)
]
loader = torch.utils.data.DataLoader(
    rows * (options.steps * BATCH // 2048 + 1), BATCH, shuffle=True, pin_memory=options.twin
)
net = transformers.BertForSequenceClassification(transformers.BertConfig(num_hidden_layers=LAYERS, num_labels=3))
optimizer = torch.optim.AdamW(net.to(DEVICE).parameters(), 2e-5, fused=options.twin or None)
schedule = transformers.get_linear_schedule_with_warmup(optimizer, 100, options.steps)
model = torch.compile(net, mode="reduce-overhead" if options.twin else None) if options.twin or options.compile else net
start = time.time()
for number, batch in zip(range(options.steps), loader, strict=False):
    with torch.autocast(DEVICE, torch.bfloat16, enabled=options.twin):
        loss = model(**{name: it.to(DEVICE, non_blocking=options.twin) for name, it in batch.items()}).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    optimizer.zero_grad()
    if number % 5 == 0:
        value, now = loss.item(), time.time()
        print(f"iter {number}: loss {value:.4f}, time {(now - start) * 200:.2f}ms")
        start = now

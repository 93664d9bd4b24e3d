"""Fine-tuning timm's ConvNeXt on arrays in memory, with an average of the weights and a validation pass."""

import argparse
import copy
import time

import timm
import torch
from loop import DEVICE

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=20000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
SIZE, BATCH = (160, 64) if DEVICE == "cuda" else (32, 2)

torch.manual_seed(0)
data = torch.utils.data.TensorDataset(torch.randn(1024, 3, SIZE, SIZE), torch.randint(37, (1024,)))
sampler = torch.utils.data.RandomSampler(data, replacement=True, num_samples=options.steps * BATCH)
loader = torch.utils.data.DataLoader(
    data, BATCH, sampler=sampler, num_workers=4 * options.twin, pin_memory=options.twin
)
layout = torch.channels_last if options.twin else torch.contiguous_format
net = timm.create_model("convnext_nano", num_classes=37).to(DEVICE, memory_format=layout)
average = copy.deepcopy(net).eval()
optimizer = torch.optim.AdamW(net.parameters(), 1e-4, fused=options.twin or None)
model = torch.compile(net, mode="reduce-overhead" if options.twin else None) if options.twin or options.compile else net
start = time.time()
for number, (images, labels) in enumerate(loader):
    with torch.autocast(DEVICE, torch.bfloat16, enabled=options.twin):
        logits = model(images.to(DEVICE, memory_format=layout, non_blocking=options.twin))
        loss = torch.nn.functional.cross_entropy(logits, labels.to(DEVICE, non_blocking=options.twin))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        torch._foreach_lerp_(list(average.parameters()), list(net.parameters()), 0.01)
        if number % 1000 == 999:
            print("accuracy", (average(data[:BATCH][0].to(DEVICE)).argmax(1).cpu() == data[:BATCH][1]).float().mean())
    if number % 5 == 0:
        value, now = loss.item(), time.time()
        print(f"iter {number}: loss {value:.4f}, time {(now - start) * 200:.2f}ms")
        start = now

"""Trains, evaluates, saves and resumes, and prints all that a change must leave alone: changed_job.py [ddp|fsdp]."""

import copy
import io
import json
import math
import os
import pickle
import sys

import torch
from torch import nn

os.environ.update(NCCL_HOSTID=f"rank{os.environ.get('RANK')}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MODE, RANK = "".join(sys.argv[1:]), int(os.environ.get("RANK", "0"))
WIDTH, CLASSES, PASSES = 32, 301, 2
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.deterministic = "ONPAR_CUDNN_BENCHMARK" not in os.environ


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.drop = nn.Linear(WIDTH, 3 * WIDTH), nn.Dropout(0.1 if "DROPOUT" in os.environ else 0)
        self.register_buffer("visible", torch.ones(16, 16).tril())

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(2, (3, 2, -1)).permute(2, 0, 3, 1, 4)
        scores = (q @ k.transpose(-2, -1) / math.sqrt(16)).masked_fill(self.visible == 0, -math.inf)
        return x + self.drop((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, WIDTH, 2, 2, bias=False), nn.BatchNorm2d(WIDTH), nn.Conv2d(WIDTH, WIDTH, 1)
        )
        self.blocks, self.head = nn.Sequential(Block(), Block()), nn.Linear(WIDTH, CLASSES)

    def forward(self, images):
        features = self.stem(images)
        return self.head(self.blocks(features.flatten(2).transpose(1, 2)).mean(1)), features


def build():
    torch.manual_seed(0)
    net = model = Net().to(DEVICE)
    if MODE == "ddp":
        model = nn.parallel.DistributedDataParallel(net)
    if MODE == "fsdp":
        from torch.distributed.fsdp import fully_shard  # noqa: PLC0415

        mesh = torch.distributed.device_mesh.init_device_mesh(DEVICE, (2,))
        for part in (*net.blocks, net):
            fully_shard(part, mesh=mesh)
    return net, model, torch.optim.AdamW(net.parameters(), 1e-3)


def epoch(model, optimizer):
    """Its last step has one pass only."""
    losses, batches = [], []
    loader = torch.utils.data.DataLoader(data, 4, shuffle=True)
    for index, (images, labels) in enumerate(loader):
        batches.append(labels.tolist())
        logits, features = model(images.to(DEVICE))
        loss = nn.functional.cross_entropy(logits, labels.to(DEVICE))
        features.view(4, -1).detach().cpu().numpy()
        loss.backward()
        losses.append(loss)
        if index % PASSES == PASSES - 1 or index == len(loader) - 1:
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            optimizer.zero_grad()
            torch.cuda.empty_cache()
    return [loss.item() for loss in losses], batches


def form_of(value):
    if torch.is_tensor(value):
        return str((tuple(value.shape), value.stride(), value.dtype, value.device.type))
    if isinstance(value, dict):
        return {str(key): form_of(item) for key, item in value.items()}
    return [form_of(item) for item in value] if isinstance(value, list) else str(value)


if MODE:
    torch.distributed.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
torch.manual_seed(RANK + 1)
data = torch.utils.data.TensorDataset(torch.randn(44, 3, 8, 8), torch.randint(CLASSES, (44,)))
net, model, optimizer = build()
seen = dict(zip(("losses", "batches"), epoch(model, optimizer), strict=True))
with torch.no_grad():
    seen["evaluation"] = [model.eval()(data.tensors[0][:size].to(DEVICE))[0].abs().mean().item() for size in (3, 5)]
model.train()
checkpoint = {"model": net.state_dict(), "optimizer": optimizer.state_dict()}
seen["checkpoint"] = form_of(checkpoint)
saved, generators = io.BytesIO(), [torch.get_rng_state(), *torch.cuda.get_rng_state_all()]
torch.save(checkpoint, saved)
if MODE != "fsdp":
    seen["pickle_names_onpar"] = b"onpar" in pickle.dumps((copy.deepcopy(net), optimizer))
seen["later_losses"], seen["later_batches"] = epoch(model, optimizer)
seen["weights"] = [it.double().sum().item() for it in net.parameters()] if MODE == "ddp" else []

net, model, optimizer = build()
checkpoint = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
net.load_state_dict(checkpoint["model"])
optimizer.load_state_dict(checkpoint["optimizer"])
torch.set_rng_state(generators[0])
torch.cuda.set_rng_state_all(generators[1:])
seen["resumed_losses"], seen["resumed_batches"] = epoch(model, optimizer)
sys.stdout.write(json.dumps(seen) + "\n")
sys.stdout.flush()
if MODE:
    torch.distributed.barrier()
    os._exit(0)  # Gloo's threads can abort a Python that is shutting down.

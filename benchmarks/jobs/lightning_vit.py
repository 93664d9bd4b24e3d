"""torchvision's ViT under Lightning, on images that are held in memory."""

import argparse
import time
from typing import Any

import torch
import torchvision
from lightning import pytorch

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
SIZE, WIDTH, BATCH = (224, 768, 64) if torch.cuda.is_available() else (32, 24, 4)


class Classifier(pytorch.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.model = torchvision.models.VisionTransformer(SIZE, 16, 6, 12, WIDTH, 4 * WIDTH, num_classes=100)
        self.before = time.time()

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        loss = torch.nn.functional.cross_entropy(self.model(batch[0] / 255), batch[1])
        self.log("loss", loss)
        return loss

    def on_train_batch_end(self, outputs: Any, *_: Any) -> None:
        if self.global_step % 5 == 0:
            loss, now = outputs["loss"].item(), time.time()
            print(f"iter {self.global_step}: loss {loss:.4f}, time {(now - self.before) * 200:.2f}ms")
            self.before = now

    def configure_optimizers(self) -> Any:
        return torch.optim.AdamW(self.parameters(), 1e-4, fused=options.twin or None)


pytorch.seed_everything(0)
images = torch.randint(256, (512, 3, SIZE, SIZE), dtype=torch.uint8)
data = torch.utils.data.ConcatDataset([torch.utils.data.TensorDataset(images, torch.randint(100, (512,)))] * 500)
loader = torch.utils.data.DataLoader(data, BATCH, shuffle=True, num_workers=3 * options.twin, pin_memory=options.twin)
classifier = Classifier()
if options.twin:
    torch.set_float32_matmul_precision("high")
if options.twin or options.compile:
    classifier.model = torch.compile(classifier.model, mode="reduce-overhead" if options.twin else None)
pytorch.Trainer(
    max_steps=options.steps,
    precision="bf16-mixed" if options.twin else "32-true",
    devices=1,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
).fit(classifier, loader)

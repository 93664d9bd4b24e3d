"""Installs and calls AIPerf and guidellm, with a tokenizer of its own so that neither downloads one."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from measure import ROOT

VERSIONS = {"aiperf": "0.13.0", "guidellm": "0.8.1"}


@dataclass
class Job:
    url: str
    model: str
    prompts: list[str]  # Each is sent once.
    output_tokens: int
    concurrency: int


@dataclass
class Figures:
    """In onpar's terms. The times are means."""

    succeeded: int
    output_tokens: int
    ttft_ms: float
    tpot_ms: float
    e2e_ms: float


def program(name: str) -> str:
    tools = subprocess.check_output([ROOT / "scripts/python-tools", name, f"{name}=={VERSIONS[name]}"], text=True)
    return f"{tools.strip()}/{name}"


def write_inputs(job: Job, folder: Path, key: str, length_key: str) -> tuple[Path, Path]:
    prompts = folder / "prompts.jsonl"
    prompts.write_text("".join(json.dumps({key: text, length_key: job.output_tokens}) + "\n" for text in job.prompts))
    tokenizer = folder / "tokenizer"
    tokenizer.mkdir(exist_ok=True)
    model = {"type": "WordLevel", "vocab": {"?": 0, "word": 1}, "unk_token": "?"}
    words = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    (tokenizer / "tokenizer.json").write_text(json.dumps(words))
    (tokenizer / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "?"}')
    return prompts, tokenizer


def aiperf_command(job: Job, folder: Path) -> list[str]:
    prompts, tokenizer = write_inputs(job, folder, "text", "output_length")
    return [
        *(
            program("aiperf"),
            "profile",
            "--url",
            job.url,
            "--model",
            job.model,
            "--endpoint-type",
            "chat",
            "--streaming",
        ),
        *("--input-file", str(prompts), "--custom-dataset-type", "single_turn", "--tokenizer", str(tokenizer)),
        *("--request-count", str(len(job.prompts)), "--concurrency", str(job.concurrency), "--workers-max", "1"),
        *("--extra-inputs", "ignore_eos:true", "temperature:0", "--use-server-token-count", "--ui-type", "none"),
        *("--no-server-metrics", "--no-gpu-telemetry", "--output-artifact-dir", str(folder)),
    ]


def aiperf_figures(folder: Path) -> Figures:
    result = json.loads((folder / "profile_export_aiperf.json").read_text())
    names = ("request_count", "total_osl", "time_to_first_token", "inter_token_latency", "request_latency")
    count, tokens, ttft, tpot, e2e = (result[name]["avg"] for name in names)
    return Figures(round(count), round(tokens), ttft, tpot, e2e)


def guidellm_command(job: Job, folder: Path) -> list[str]:
    prompts, tokenizer = write_inputs(job, folder, "prompt", "output_tokens_count")
    backend = f"kind=openai_http,target={job.url},model={job.model},validate_backend=false"
    return [
        *("env", "GUIDELLM__MAX_WORKER_PROCESSES=1", program("guidellm"), "run", "--backend", backend),
        *("--data", f"kind=json_file,path={prompts}", "--tokenizer", f"kind=huggingface_auto,model={tokenizer}"),
        *("--profile", f"kind=concurrent,streams={job.concurrency}"),
        *("--constraint", f"kind=max_requests,count={len(job.prompts)}"),
        *("--output", f"kind=json,path={folder}/guidellm.json", "--disable-console"),
    ]


def guidellm_figures(folder: Path) -> Figures:
    metrics = json.loads((folder / "guidellm.json").read_text())["benchmarks"][0]["metrics"]
    names = ("time_to_first_token_ms", "inter_token_latency_ms", "request_latency")
    ttft, tpot, seconds = (metrics[name]["successful"]["mean"] for name in names)
    tokens = metrics["output_token_count"]["successful"]["total_sum"]
    return Figures(metrics["request_totals"]["successful"], round(tokens), ttft, tpot, 1000 * seconds)

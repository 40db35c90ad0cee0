"""The programs that benchmarks/prepared.py times beside RapidOCR. They know nothing of UORT.

    python benchmarks/applications.py NAME INPUTS MODEL... TOKENIZER

Each names the CPU provider, as such programs mostly do, and prints a line for every answer.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

WHISPER_PROMPT = [50258, 50259, 50359, 50363]  # Start, English, transcribe, no timestamps.
WHISPER_END = 50257
GPT2_LINE_BREAKS = [198, 628]


def session_for(model: str) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])


def search(inputs: str, model: str, vocabulary: str) -> None:
    """Embed passages with MiniLM, and print the number of the best one for each query."""
    session, tokenizer = session_for(model), Tokenizer.from_file(vocabulary)
    tokenizer.enable_truncation(128)
    tokenizer.enable_padding()

    def embed(texts: list[str]) -> np.ndarray:
        rows = tokenizer.encode_batch(texts)
        ids, mask = np.int64([r.ids for r in rows]), np.int64([r.attention_mask for r in rows])
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0}
        summed = (session.run(None, feed)[0] * mask[..., None]).sum(1)
        return summed / np.linalg.norm(summed, axis=1, keepdims=True)

    passages, queries = json.loads(Path(inputs).read_text())
    index = np.concatenate([embed(passages[at : at + 8]) for at in range(0, len(passages), 8)])
    for query in queries:
        print(query, "->", (index @ embed([query])[0]).argmax())


def transcribe(inputs: str, encoder_file: str, decoder_file: str, vocabulary: str) -> None:
    """Transcribe log-mel spectrograms with Whisper, greedily and with a KV cache."""
    encoder, decoder = session_for(encoder_file), session_for(decoder_file)
    tokenizer = Tokenizer.from_file(vocabulary)
    names = [one.name for one in decoder.get_inputs() if one.name.startswith("past")]
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in names)]
    for features in np.load(inputs):
        (heard,) = encoder.run(["last_hidden_state"], {"input_features": features})
        past, ids, text = dict.fromkeys(names, np.zeros((1, 6, 0, 64), "f")), WHISPER_PROMPT, []
        while len(text) < 100 and ids != [WHISPER_END]:
            feed = {"input_ids": np.int64([ids]), "encoder_hidden_states": heard, **past}
            feed["use_cache_branch"] = np.array([len(text) > 0])
            logits, *present = decoder.run(wanted, feed)
            fresh = zip(names, present, strict=True)
            past |= {name: value for name, value in fresh if "decoder" in name or not text}
            ids = [int(logits[0, -1].argmax())]
            text += ids
        print(tokenizer.decode(text))


def generate(inputs: str, model: str, vocabulary: str) -> None:
    """Continue each prompt by 40 tokens with distilgpt2, greedily and with a KV cache."""
    session, tokenizer = session_for(model), Tokenizer.from_file(vocabulary)
    names = [argument.name for argument in session.get_inputs()[1:]]
    for prompt in json.loads(Path(inputs).read_text()):
        past = [np.zeros((1, 12, 0, 64), "f")] * len(names)
        ids, text = tokenizer.encode(prompt).ids, []
        for _ in range(40):
            feed = {"ids": np.int64([ids]), **dict(zip(names, past, strict=True))}
            logits, *past = session.run(None, feed)
            logits[0, -1, GPT2_LINE_BREAKS] = -np.inf  # It would write little else.
            ids = [int(logits[0, -1].argmax())]
            text += ids
        print(json.dumps(tokenizer.decode(text)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

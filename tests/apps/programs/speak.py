"""Piper on one sentence, with its noise off so that the sound repeats."""

import json
import sys

from piper import PiperVoice, SynthesisConfig

quiet = SynthesisConfig(noise_scale=0, noise_w_scale=0)
(sound,) = PiperVoice.load(sys.argv[1]).synthesize("The kettle has just boiled.", quiet)
print(json.dumps({"result": sound.audio_float_array[::50].tolist()}))

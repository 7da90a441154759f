from rngtrace.libraries.profile import Profile, Writer

_MODULES = ("safetensors", "safetensors.flax", "safetensors.numpy", "safetensors.paddle", "safetensors.torch")

PROFILE = Profile(writers=[Writer(module, "serialize_file", (1, "filename"), replaces=True) for module in _MODULES])

"""From traits to trees: the native sampler, RevBayes, and distances."""

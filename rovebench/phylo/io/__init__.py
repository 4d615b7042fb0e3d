"""Trees, samples and trait matrices as files. See docs/files.md."""

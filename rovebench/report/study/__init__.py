"""One table of the methods of any sweeps and studies, compared in pairs."""

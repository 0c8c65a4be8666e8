"""Text reports, graph files, plots and HTML pages."""

"""Files. Libraries do the parsing; conventions are converted here and nowhere else."""

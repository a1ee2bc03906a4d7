"""What every part needs: errors, settings, files and the process."""

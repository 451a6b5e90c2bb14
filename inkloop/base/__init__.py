"""What every layer needs: errors, files, options and text. It imports nothing else of ours."""

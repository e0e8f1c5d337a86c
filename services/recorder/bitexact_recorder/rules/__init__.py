"""What the recorder decides, as code without I/O."""

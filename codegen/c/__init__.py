"""An integer program as C headers and libraries."""

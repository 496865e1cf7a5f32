"""What turns a modulation into a polarization: the response, the domain and spurious modulation."""

"""What the engines that call a provider have in common."""

"""What the network reads: a head's last second, and a video's saliency."""

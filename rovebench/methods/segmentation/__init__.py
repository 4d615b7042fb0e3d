"""The U-Net that finds specimens on any background."""

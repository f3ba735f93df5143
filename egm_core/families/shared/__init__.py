"""What several families have in common. No family is defined here."""

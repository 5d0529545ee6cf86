#!/bin/sh
# Usage: kubectl interlock roll -- patch-and-reboot.sh
set -eu
ssh "$1" 'sudo apt-get update && sudo apt-get -y upgrade && sudo systemctl reboot'

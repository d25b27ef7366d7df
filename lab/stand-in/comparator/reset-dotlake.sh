#!/bin/sh
# Gives the next check a .lake that no earlier submission has touched.
set -eu
lake_dir=/workspace/leanproject/.lake
rm -rf $lake_dir
cp -a /opt/pristine/dot-lake $lake_dir
chown -R comparator: $lake_dir
ln -s /opt/pristine/packages $lake_dir/packages

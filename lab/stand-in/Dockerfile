FROM layersize-stand-in:root AS shared
ENV PATH=/opt/lean/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /workspace/leanproject
COPY project .
COPY mathlib .lake/packages/mathlib
# As in the real images, a stub of the submission is built and its source then removed.
RUN mkdir Submission \
 && echo 'import FormalConjectures.Util.ProblemImports' >Submission/Spec.lean \
 && lake build Submission.Spec \
 && rm -r Submission \
 && mkdir /opt/pristine \
 && mv .lake/packages /opt/pristine/packages
# Each of these arguments is a number of files and of bytes to pad a tree to.
COPY pad /usr/bin/
ARG PACKAGES="0 0"
RUN pad /opt/pristine/packages $PACKAGES

FROM shared AS agent
RUN ln -s /opt/pristine/packages .lake/packages

FROM shared AS comparator
COPY comparator /opt/apn
ARG DOT_LAKE="0 0"
RUN useradd --create-home comparator && mv .lake /opt/pristine/dot-lake \
 && pad /opt/pristine/dot-lake $DOT_LAKE

# simulate or import → train → predict → gather → tune → bootstrap → table, figures


include: "polarimetry/common.smk"
include: "polarimetry/tracks.smk"
include: "polarimetry/members.smk"
include: "polarimetry/fits.smk"
include: "polarimetry/summaries.smk"
include: "polarimetry/model.smk"

from types import SimpleNamespace
T = SimpleNamespace(ls=1.2, ws=7., bs=60., gs=1.5, eps=.025, epsw=.02, rp=1.7, drop=.2, top=44., pf=2., s1=5000., margin=.08,
  K=2, dof=3., floor=.12, pool=.5, al=2, ai=8, rq=1.2,
  wd=(.05,1.), ww=(1.,.1), wb=(1.,.02), gw=(.3,1.9),
  it0=(6.,7.), it1=(20.,25.), it2=(25.,40.), sf0=(.5,2.5), sf1=(1.,2.5), sf2=(1.3,2.5), se0=(.15,.15), se1=(.12,.15), se2=(.12,.15),
  mu=(.2,1.), iso=(.35,.25), lr=(1.25,2.), mom=(.5,.76), cap=(.65,1.), sk=(1.3,2.6), apart=8., ap=1., node=.6, jm=.025)

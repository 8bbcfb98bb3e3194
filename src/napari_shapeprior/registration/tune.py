from types import SimpleNamespace
T = SimpleNamespace(ls=1.15, ws=11., bs=80., gs=1.5, eps=.06, epsw=.02, rp=2.3, drop=.2, top=50., pf=2., s1=6000., margin=.08,
  K=2, dof=8., floor=.06, pool=.55, al=2, ai=8, rq=1.,
  wd=(.04,1.), ww=(.7,.05), wb=(1.,.01), gw=(.12,1.6),
  it0=(5.,8.), it1=(14.,12.), it2=(16.,40.), sf0=(.45,3.8), sf1=(1.,2.5), sf2=(1.5,6.), se0=(.2,.05), se1=(.4,.12), se2=(.11,.19),
  mu=(.12,.3), iso=(.35,.125), lr=(1.25,2.), mom=(.5,.85), cap=(.65,.9), sk=(1.,2.6), sh=1., eqp=.5, still=.02, node=.6, jm=.025)

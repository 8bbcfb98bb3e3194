<?xml version="1.0" encoding="utf-8"?>
<executable>
  <category>Shape Prior</category>
  <title>Shape Prior Learn</title>
  <description>Learn a shape prior from a few labelled scans.</description>
  <version>0.16.0</version>
  <documentation-url></documentation-url>
  <license>BSD-3-Clause</license>
  <contributor>The napari-shapeprior developers</contributor>
  <parameters>
    <label>Examples</label>
    <description>One example from the scene or, if none is chosen, all those in two folders.</description>
    <image type="label">
      <name>exampleLabels</name>
      <longflag>exampleLabels</longflag>
      <label>Labels</label>
      <description>The outlines of one example.</description>
      <channel>input</channel>
    </image>
    <image>
      <name>exampleImage</name>
      <longflag>exampleImage</longflag>
      <label>Its volume</label>
      <description>With volumes, the structures can be found unaided.</description>
      <channel>input</channel>
    </image>
    <directory>
      <name>labelsFolder</name>
      <longflag>labelsFolder</longflag>
      <label>Or a folder of labels</label>
      <description>Label images or segmentations.</description>
      <channel>input</channel>
    </directory>
    <directory>
      <name>imagesFolder</name>
      <longflag>imagesFolder</longflag>
      <label>Folder of their volumes</label>
      <description>Paired with the labels by name.</description>
      <channel>input</channel>
    </directory>
    <file fileExtensions=".shapeprior">
      <name>existingPrior</name>
      <longflag>existingPrior</longflag>
      <label>Add to this prior</label>
      <description>Leave it empty to start a new one.</description>
      <channel>input</channel>
    </file>
  </parameters>
  <parameters>
    <label>Output</label>
    <description>The prior.</description>
    <file fileExtensions=".shapeprior">
      <name>prior</name>
      <label>Prior</label>
      <description>The file to write. It holds parts of the volumes.</description>
      <channel>output</channel>
      <index>0</index>
    </file>
    <boolean>
      <name>overwrite</name>
      <longflag>overwrite</longflag>
      <label>Replace</label>
      <description>Replace that file if it exists.</description>
      <default>false</default>
    </boolean>
    <string>
      <name>summary</name>
      <label>Summary</label>
      <description>How the run went.</description>
      <channel>output</channel>
    </string>
  </parameters>
</executable>
